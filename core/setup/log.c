#include "core/setup/log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <syslog.h>
#include <time.h>

#include "core/clock.h"
#include "core/setup/text.h"

#define TEXT_SIZE 2048
#define PREFIX_SIZE 128

enum destination {
	TO_STDERR,
	TO_FILE,
	TO_SYSLOG,
};

static const struct {
	const char *label;
	int priority;
} levels[] = {
	[LOG_LEVEL_ERROR] = {"error: ", LOG_ERR},
	[LOG_LEVEL_WARNING] = {"warning: ", LOG_WARNING},
	[LOG_LEVEL_INFO] = {"", LOG_INFO},
	[LOG_LEVEL_DEBUG] = {"debug: ", LOG_DEBUG},
};

/* A process has one log. */
static struct {
	_Atomic enum log_level level;
	pthread_mutex_t lock; /* guards the rest, and keeps lines whole */
	const char *program;
	enum destination destination;
	int file;
} sink = {.level = LOG_LEVEL_INFO, .lock = PTHREAD_MUTEX_INITIALIZER, .file = -1};

static const char *program_name(void)
{
	return sink.program ? sink.program : program_invocation_short_name;
}

static void redirect(enum destination destination, int file)
{
	LOCKED(&sink.lock);

	if (sink.file >= 0)
		close(sink.file);
	if (destination == TO_SYSLOG)
		openlog(program_name(), LOG_PID, LOG_DAEMON);
	sink.destination = destination;
	sink.file = file;
}

void log_start(const char *program)
{
	redirect(TO_STDERR, -1);
	LOCKED(&sink.lock);
	sink.program = program;
}

int log_to_file(const char *path, struct problem *problem)
{
	int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY, 0640);

	if (file < 0)
		return problem_set(problem, -errno, "cannot open the log %s: %m; check log_dir",
				   path);
	redirect(TO_FILE, file);
	return 0;
}

void log_to_syslog(void)
{
	redirect(TO_SYSLOG, -1);
}

void log_set_level(enum log_level level)
{
	sink.level = level;
}

static void format_file_prefix(char *prefix, enum log_level level)
{
	struct timespec now;
	struct tm utc;
	char date[32];

	clock_gettime(CLOCK_REALTIME, &now);
	strftime(date, sizeof(date), "%FT%T", gmtime_r(&now.tv_sec, &utc));
	snprintf(prefix, PREFIX_SIZE, "%s.%03dZ %s[%d]: %s", date, (int)(now.tv_nsec / NS_PER_MS),
		 program_name(), getpid(), levels[level].label);
}

/* A command's error is its last word, and needs no label. */
static void format_stderr_prefix(char *prefix, enum log_level level)
{
	snprintf(prefix, PREFIX_SIZE, "%s: %s", program_name(),
		 level == LOG_LEVEL_ERROR ? "" : levels[level].label);
}

/* One write for the whole line, so that processes that share a log don't interleave. */
static void emit(enum log_level level, const char *text)
{
	char line[PREFIX_SIZE + TEXT_ESCAPE_GROWTH * TEXT_SIZE];
	LOCKED(&sink.lock);

	line[0] = '\0';
	if (sink.destination == TO_FILE)
		format_file_prefix(line, level);
	else if (sink.destination == TO_STDERR)
		format_stderr_prefix(line, level);
	size_t length = strlen(line);

	length += text_escape(line + length, sizeof(line) - length, text);
	if (sink.destination == TO_SYSLOG) {
		syslog(levels[level].priority, "%s", line);
		return;
	}
	line[length++] = '\n';
	TEMP_FAILURE_RETRY(
		write(sink.destination == TO_FILE ? sink.file : STDERR_FILENO, line, length));
}

void log_write(enum log_level level, const char *format, ...)
{
	int callers_errno = errno;
	char text[TEXT_SIZE];
	va_list arguments;

	if (level > sink.level)
		return;
	va_start(arguments, format);
	if (vsnprintf(text, sizeof(text), format, arguments) >= (int)sizeof(text))
		memcpy(text + sizeof(text) - sizeof("..."), "...", sizeof("..."));
	va_end(arguments);
	emit(level, text);
	errno = callers_errno;
}

bool log_ration_take(struct log_ration *ration)
{
	LOCKED(&sink.lock);
	uint64_t now = clock_now();

	if (now >= ration->ends_at)
		*ration = (struct log_ration){.ends_at = now + 60 * NS_PER_SECOND};
	return ration->lines++ < LOG_RATION;
}

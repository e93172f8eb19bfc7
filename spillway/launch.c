/*
 * A server stays in the foreground, and says READY=1 as it would to systemd. A mount program
 * leaves a process behind, and exits with 0 once the mount is usable.
 */
#include "spillway/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "core/clock.h"
#include "core/setup/process.h"
#include "spillway/locate.h"

#define PATIENCE_SECONDS 30
#define SIGNAL_CHECK_MS 50
#define MOST_AT_ONCE 16

static const int deferred_signals[] = {SIGINT, SIGTERM, SIGHUP};

struct attempt {
	const struct member *member;
	struct path log_path;
	int log;
	off_t log_start; /* what lies before is from earlier runs */
	int notices;	 /* a server's $NOTIFY_SOCKET; -1 for a mount */
	pid_t child;
};

void launch_defer_signals(void)
{
	struct sigaction action;
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(deferred_signals); i++)
		if (!sigaction(deferred_signals[i], NULL, &action) && action.sa_handler != SIG_IGN)
			sigaddset(&set, deferred_signals[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);
}

static bool interrupted(void)
{
	sigset_t pending;

	sigpending(&pending);
	for (size_t i = 0; i < ARRAY_SIZE(deferred_signals); i++)
		if (sigismember(&pending, deferred_signals[i]))
			return true;
	return false;
}

/* Binds to a free abstract name, which the kernel picks, and puts that in $NOTIFY_SOCKET. */
static int open_notices(void)
{
	AUTO_CLOSE int notices = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	socklen_t length = sizeof(address);

	if (notices < 0 || bind(notices, (struct sockaddr *)&address, sizeof(address.sun_family)) ||
	    getsockname(notices, (struct sockaddr *)&address, &length))
		return -errno;
	address.sun_path[0] = '@';
	return setenv("NOTIFY_SOCKET", address.sun_path, true) ? -errno : take_fd(&notices);
}

static bool says_ready(int notices)
{
	char notice[512];
	ssize_t length = recv(notices, notice, sizeof(notice), 0);

	return length > 0 && memmem(notice, (size_t)length, "READY=1", strlen("READY=1"));
}

static pid_t spawn(const struct attempt *attempt, const char *program)
{
	const struct member *member = attempt->member;
	const char *config = member->config->path;
	struct path pid_file = member_pid_file(member);
	char index[24];

	snprintf(index, sizeof(index), "%zu", member->index);
	const char *argv[] = {
		program,
		"-c",
		config,
		"--pid-file",
		pid_file.text,
		member->host ? "--index" : "--log-file",
		member->host ? index : attempt->log_path.text,
		NULL,
	};

	return process_spawn(argv, attempt->log);
}

/* Gives -ECHILD once the child has exited, which is a mount's way to be ready. */
static int await_ready(const struct attempt *attempt)
{
	uint64_t deadline = clock_now() + PATIENCE_SECONDS * NS_PER_SECOND;
	AUTO_CLOSE int process = pidfd_open(attempt->child, 0);
	struct pollfd watches[] = {{process, POLLIN, 0}, {attempt->notices, POLLIN, 0}};

	if (process < 0)
		return -errno;
	while (!interrupted()) {
		if (clock_now() > deadline)
			return -ETIMEDOUT;
		if (poll(watches, ARRAY_SIZE(watches), SIGNAL_CHECK_MS) <= 0)
			continue;
		if (watches[0].revents)
			return -ECHILD;
		if (says_ready(attempt->notices))
			return 0;
	}
	return -EINTR;
}

static int explain_exit(const struct attempt *attempt, int status, struct problem *problem)
{
	const char *name = attempt->member->name;
	char tail[sizeof(problem->text)];
	off_t end = lseek(attempt->log, 0, SEEK_END);
	off_t start = max(attempt->log_start, end - (off_t)sizeof(tail) + 1);
	ssize_t length = pread(attempt->log, tail, sizeof(tail) - 1, start);

	while (length > 0 && tail[length - 1] == '\n')
		length--;
	if (WIFSIGNALED(status))
		return problem_set(problem, -ECHILD, "%s died while starting: %s; see %s", name,
				   strsignal(WTERMSIG(status)), attempt->log_path.text);
	if (length <= 0)
		return problem_set(problem, -ECHILD, "%s exited with status %d; see %s", name,
				   WEXITSTATUS(status), attempt->log_path.text);
	tail[length] = '\0';
	const char *newline = strrchr(tail, '\n');

	return problem_set(problem, -ECHILD, "%s did not start: %s", name,
			   newline ? newline + 1 : tail);
}

static int see_through(const struct attempt *attempt, struct problem *problem)
{
	const char *name = attempt->member->name;
	int error = await_ready(attempt);
	int status = 0;

	if (!error)
		return 0;
	if (error != -ECHILD)
		kill(-attempt->child, SIGKILL); /* not yet reaped, so the group is still its own */
	waitpid(attempt->child, &status, 0);
	if (error == -ECHILD && attempt->member->mount_path && status == 0)
		return 0;
	if (error == -ECHILD)
		return explain_exit(attempt, status, problem);
	if (error == -ETIMEDOUT)
		return problem_set(problem, error, "%s was not ready after %d s; see %s", name,
				   PATIENCE_SECONDS, attempt->log_path.text);
	return problem_set(problem, error, "gave up starting %s: %s", name,
			   error == -EINTR ? "interrupted" : strerror(-error));
}

static int start(struct attempt *attempt, struct problem *problem)
{
	const struct member *member = attempt->member;
	const struct part *part = member->part;
	struct path program;
	int error = locate_program(part->name, member->host ? part->server : part->mounter,
				   &program, problem);

	if (error)
		return error;
	if (member->host)
		attempt->notices = open_notices();
	attempt->child = member->host && attempt->notices < 0 ? attempt->notices
							      : spawn(attempt, program.text);
	unsetenv("NOTIFY_SOCKET");
	if (attempt->child < 0)
		return problem_set(problem, attempt->child, "cannot run %s: %s", program.text,
				   strerror(-attempt->child));
	return 0;
}

static int open_log(struct attempt *attempt, const char *default_log_dir, struct problem *problem)
{
	const char *log_dir = attempt->member->config->cluster.log_dir ?: default_log_dir;
	int error = make_directories(log_dir, problem);

	if (error)
		return error;
	attempt->log_path = path_format("%s/%s.log", log_dir, attempt->member->name);
	attempt->log = open(attempt->log_path.text, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0640);
	if (attempt->log < 0)
		return problem_set(problem, -errno, "cannot open the log %s: %m; check log_dir",
				   attempt->log_path.text);
	attempt->log_start = lseek(attempt->log, 0, SEEK_END);
	return 0;
}

/* Each is seen through even after a failure: it can be stopped only once it has a pid file. */
static int finish(struct attempt *attempts, size_t count, int error, struct problem *problem)
{
	for (struct attempt *attempt = attempts; attempt < attempts + count; attempt++) {
		int outcome = attempt->child > 0 ? see_through(attempt, error ? NULL : problem) : 0;

		error = error ?: outcome;
		close_at_exit(&attempt->log);
		close_at_exit(&attempt->notices);
	}
	return error;
}

int launch(const struct member *members, size_t count, const char *default_log_dir,
	   struct problem *problem)
{
	struct attempt attempts[MOST_AT_ONCE];
	size_t under_way = 0;
	int error = 0;

	for (const struct member *member = members; !error && member < members + count; member++) {
		if (!member->started)
			continue;
		struct attempt *attempt = &attempts[under_way++];

		*attempt = (struct attempt){member, .log = -1, .notices = -1};
		error = open_log(attempt, default_log_dir, problem) ?: start(attempt, problem);
		if (under_way == MOST_AT_ONCE) {
			error = finish(attempts, under_way, error, problem);
			under_way = 0;
		}
	}
	return finish(attempts, under_way, error, problem);
}

#include "libio/report.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "core/util.h"
#include "libio.h"
#include "libio/call.h"

static const char *const names[TALLY_LIMIT] = {
	[TALLY_READ_BYTES] = "read_bytes",
	[TALLY_WRITE_BYTES] = "write_bytes",
	[TALLY_METADATA_OPS] = "metadata_ops",
	[FALLBACK_KERNEL_HAS_FILE] = "kernel_has_file",
	[FALLBACK_SHARED_OFFSET] = "shared_offset",
	[FALLBACK_CONTENDED] = "contended",
	[FALLBACK_SIGNAL_HANDLER] = "signal_handler",
	[FALLBACK_SERVER_UNREACHABLE] = "server_unreachable",
	[FALLBACK_SERVER_ERROR] = "server_error",
	[FALLBACK_IDENTITY] = "identity",
	[FALLBACK_PATH] = "path",
	[FALLBACK_UNSUPPORTED] = "unsupported",
};

static _Atomic uint64_t totals[TALLY_LIMIT];
static char report_path[PATH_MAX];
static char program[64];

void tally(enum tally what, uint64_t amount)
{
	atomic_fetch_add_explicit(&totals[what], amount, memory_order_relaxed);
}

int fall_back(enum tally reason)
{
	tally(reason, 1);
	return TO_KERNEL;
}

__attribute__((visibility("default"))) int64_t libio_counter(const char *name)
{
	for (size_t i = 0; name && i < TALLY_LIMIT; i++)
		if (strcmp(name, names[i]) == 0)
			return (int64_t)totals[i];
	return -1;
}

/* By the end, the program may have changed its directory, its environment and its name. */
void report_start(const char *command)
{
	const char *path = secure_getenv("LIBIO_REPORT");
	const char *name = basename(command);

	if (!path || !*path || (*path != '/' && !getcwd(report_path, sizeof(report_path))))
		return;

	size_t used = strlen(report_path);

	snprintf(report_path + used, sizeof(report_path) - used, "%s%s", used ? "/" : "", path);
	for (size_t i = 0; name[i] && i < sizeof(program) - 1; i++)
		program[i] = name[i] >= ' ' && name[i] <= '~' && !strchr("\"\\", name[i]) ? name[i]
											  : '?';
}

void report_clear(void)
{
	for (size_t i = 0; i < TALLY_LIMIT; i++)
		totals[i] = 0;
}

bool report_is_wanted(void)
{
	return report_path[0];
}

void report_write(void)
{
	char line[192 + 64 * TALLY_LIMIT];
	const char *comma = "";

	if (!report_is_wanted())
		return;

	char *end = line + sprintf(line, "{\"pid\": %d, \"program\": \"%s\"", getpid(), program);

	for (size_t i = 0; i < FALLBACK_FIRST; i++)
		end += sprintf(end, ", \"%s\": %" PRIu64, names[i], totals[i]);
	end = stpcpy(end, ", \"fallbacks\": {");
	for (size_t i = FALLBACK_FIRST; i < TALLY_LIMIT; i++) {
		if (totals[i]) {
			end += sprintf(end, "%s\"%s\": %" PRIu64, comma, names[i], totals[i]);
			comma = ", ";
		}
	}
	end = stpcpy(end, "}}\n");

	AUTO_CLOSE int fd = open(report_path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);

	if (fd < 0 || write(fd, line, (size_t)(end - line)) < 0)
		dprintf(STDERR_FILENO, "libio: can't append to %s: %m; check LIBIO_REPORT\n",
			report_path);
}

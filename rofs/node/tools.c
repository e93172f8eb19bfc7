#include "rofs/node/tools.h"

#include <errno.h>
#include <mntent.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "core/clock.h"
#include "core/setup/path.h"
#include "core/setup/process.h"

#define TOOL_PATIENCE (60 * NS_PER_SECOND)

static int explain(const char *program, int output, struct problem *problem)
{
	char tail[400];
	off_t end = lseek(output, 0, SEEK_END);
	ssize_t length =
		pread(output, tail, sizeof(tail) - 1, max(end - (off_t)sizeof(tail) + 1, 0));

	while (length > 0 && tail[length - 1] == '\n')
		length--;
	if (length <= 0)
		return problem_set(problem, -EIO, "%s failed", program);
	tail[length] = '\0';

	const char *newline = strrchr(tail, '\n');

	return problem_set(problem, strstr(tail, "busy") ? -EBUSY : -EIO, "%s",
			   newline ? newline + 1 : tail);
}

int tool_run_for(const char *const argv[], uint64_t patience, struct problem *problem)
{
	AUTO_CLOSE int output = memfd_create("output", MFD_CLOEXEC);
	pid_t child = output < 0 ? -errno : process_spawn(argv, output);
	int status = 0;

	if (child < 0)
		return problem_set(problem, child, "cannot run %s: %s; install it", argv[0],
				   strerror(-child));
	AUTO_CLOSE int process = pidfd_open(child, 0);

	if (patience && process >= 0 && !await_readable(process, clock_now() + patience))
		kill(child, SIGKILL);
	waitpid(child, &status, 0);
	return status ? explain(argv[0], output, problem) : 0;
}

int tool_run(const char *const argv[], struct problem *problem)
{
	return tool_run_for(argv, TOOL_PATIENCE, problem);
}

bool is_mounted(const char *point)
{
	FILE *table = setmntent("/proc/self/mounts", "re");
	const struct mntent *entry = NULL;

	while (table && (entry = getmntent(table)) && strcmp(entry->mnt_dir, point) != 0)
		;
	if (table)
		endmntent(table);
	return entry;
}

bool is_mounted_by(const char *point, uid_t user)
{
	FILE *table = setmntent("/proc/self/mounts", "re");
	struct path option = path_format("user_id=%u", user);
	bool is_theirs = false;

	for (const struct mntent *entry; table && (entry = getmntent(table));)
		if (strcmp(entry->mnt_dir, point) == 0)
			is_theirs = hasmntopt(entry, option.text);
	if (table)
		endmntent(table);
	return is_theirs;
}

int detach(const char *point, bool lazily, struct problem *problem)
{
	if (geteuid() != 0)
		return tool_run(
			(const char *[]){"fusermount3", lazily ? "-uz" : "-u", "--", point, NULL},
			problem);
	if (umount2(point, UMOUNT_NOFOLLOW | (lazily ? MNT_DETACH : 0)))
		return problem_set(problem, -errno, "cannot unmount %s: %m", point);
	return 0;
}

/* A scheduler's hook may have no sbin in its PATH. */
int iscsiadm(const char *target, const char *portal, const char *first, const char *second,
	     struct problem *problem)
{
	const char *program = access("/sbin/iscsiadm", X_OK) ? "iscsiadm" : "/sbin/iscsiadm";

	return tool_run((const char *[]){program, "-m", "node", "-T", target, "-p", portal, first,
					 second, NULL},
			problem);
}

/* The logout fails if there is no session, and the deletion if one is left. */
int iscsiadm_forget(const char *target, const char *portal, struct problem *problem)
{
	iscsiadm(target, portal, "--logout", NULL, NULL);
	return iscsiadm(target, portal, "-o", "delete", problem);
}

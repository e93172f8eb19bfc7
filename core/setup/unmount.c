#include "core/setup/unmount.h"

#include <errno.h>
#include <fcntl.h>
#include <mntent.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include "core/setup/process.h"

/* How many mounts of `type` lie on `path`, above any of another type. */
static int count_mounts(const char *path, const char *type)
{
	FILE *table = setmntent("/proc/self/mounts", "re");
	const struct mntent *entry;
	int count = 0;

	if (!table)
		return -errno;
	while ((entry = getmntent(table)))
		if (!strcmp(entry->mnt_dir, path))
			count = strcmp(entry->mnt_type, type) ? 0 : count + 1;
	endmntent(table);
	return count;
}

/* Forcing it frees a killed mount process that waits, in the kernel, for its own replies. */
static int detach(const char *path)
{
	int status;

	if (!umount2(path, MNT_FORCE | MNT_DETACH | UMOUNT_NOFOLLOW))
		return 0;
	if (errno != EPERM)
		return -errno;
	AUTO_CLOSE int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
	const char *argv[] = {"fusermount3", "-u", "-z", "--", path, NULL};
	pid_t child = nowhere < 0 ? -errno : process_spawn(argv, nowhere);

	if (child < 0)
		return child;
	return waitpid(child, &status, 0) == child && status == 0 ? 0 : -EPERM;
}

int unmount(const char *path, const char *type, struct problem *problem)
{
	AUTO_FREE char *real =
		realpath(path, NULL); /* only reads links, which a mount point isn't */
	const char *point = real ? real : path;
	int count = count_mounts(point, type);
	int error = min(count, 0);

	for (; !error && count; count--)
		error = detach(point);
	if (!error || !count_mounts(point, type))
		return 0;
	return problem_set(problem, error, "cannot unmount %s: %s; try 'umount -l' on it, as root",
			   path, strerror(-error));
}

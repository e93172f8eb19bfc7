#include "core/setup/unmount.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <mntent.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "core/setup/path.h"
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

/*
 * Forcing it frees a killed mount process that waits, in the kernel, for its own replies. No link
 * is followed, since a user may have put one in the path after it was found in the table.
 */
static int force_off(const char *path)
{
	struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
	const char *name = basename(path);
	struct path above = path_format("%.*s", (int)(name - path), path);
	AUTO_CLOSE int parent = (int)syscall(SYS_openat2, AT_FDCWD, above.text, &how, sizeof(how));

	if (parent < 0 || umount2(path_format("/proc/self/fd/%d/%s", parent, name).text,
				  MNT_FORCE | MNT_DETACH | UMOUNT_NOFOLLOW))
		return -errno;
	return 0;
}

static int detach(const char *path)
{
	int status, error = force_off(path);

	if (error != -EPERM)
		return error;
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

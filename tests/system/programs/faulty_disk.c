/* Preloaded into a server: spoils what is written under /rotting/, and fails syncs under /dying/.
 */
#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_under(int fd, const char *directory)
{
	char name[32], target[PATH_MAX] = "";

	snprintf(name, sizeof(name), "/proc/self/fd/%d", fd);
	return readlink(name, target, sizeof(target) - 1) > 0 && strstr(target, directory);
}

ssize_t pwrite64(int fd, const void *data, size_t size, off64_t offset)
{
	ssize_t written = syscall(SYS_pwrite64, fd, data, size, offset);

	if (written > 0 && is_under(fd, "/rotting/"))
		syscall(SYS_pwrite64, fd, &(char){(char)~*(const char *)data}, 1, offset);
	return written;
}

static int sync_by(long call, int fd)
{
	if (!is_under(fd, "/dying/"))
		return (int)syscall(call, fd);
	errno = EIO;
	return -1;
}

int fsync(int fd)
{
	return sync_by(SYS_fsync, fd);
}

int syncfs(int fd)
{
	return sync_by(SYS_syncfs, fd);
}

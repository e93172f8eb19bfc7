/* LIBIO's own system calls, which no wrapper should see: neither its own, nor a profiler's. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* Gives the result, or a negative errno. */
#define KERNEL(name, ...) kernel_result(syscall(SYS_##name, __VA_ARGS__))

static inline long kernel_result(long result)
{
	return result < 0 ? -errno : result;
}

static inline off_t kernel_seek(int fd, off_t offset, int whence)
{
	return KERNEL(lseek, fd, offset, whence);
}

/* What the kernel knows without asking a file system. An empty path stands for `fd` itself. */
static inline int kernel_glance(int fd, const char *path, struct statx *status)
{
	return (int)KERNEL(statx, fd, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
			   STATX_TYPE | STATX_INO | STATX_MNT_ID | STATX_NLINK | STATX_SIZE,
			   status);
}

static inline bool file_size_is_limited(void)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_FSIZE, &limit) < 0 || limit.rlim_cur != RLIM_INFINITY;
}

static inline dev_t device_of(const struct statx *status)
{
	return makedev(status->stx_dev_major, status->stx_dev_minor);
}

struct fd_link {
	char text[40];
};

/* Its path in /proc. snprintf needs more stack than a signal handler may have. */
static inline struct fd_link fd_link(int fd)
{
	struct fd_link link = {"/proc/thread-self/fd/"};
	char *end = link.text + strlen(link.text);

	for (int rest = fd; rest >= 10; rest /= 10)
		end++;
	do
		*end-- = (char)('0' + fd % 10);
	while (fd /= 10);
	return link;
}

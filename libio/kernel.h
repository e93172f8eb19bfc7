/* LIBIO's own system calls, which no wrapper should see: neither its own, nor a profiler's. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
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
			   STATX_TYPE | STATX_INO | STATX_MNT_ID, status);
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

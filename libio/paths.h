/* stat, unlink and mkdir around the kernel. Each gives 0, a negative errno, or TO_KERNEL. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* `kernel_mount` may be NULL. */
int path_stat(int start, const char *path, bool follows, struct stat *status,
	      uint64_t *kernel_mount);
int path_unlink(int start, const char *path);
int path_mkdir(int start, const char *path, mode_t mode);

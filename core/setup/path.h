/* Paths as text. Nothing here looks at a file, so a dead mount can't block it. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "core/problem.h"

struct path {
	char text[PATH_MAX + 1]; /* one that was cut short is still too long for the kernel */
};

struct path path_format(const char *format, ...) PRINTF_LIKE(1, 2);

/*
 * Returns `path` as an absolute path with no "." parts and no doubled or final slashes. A relative
 * one is taken from `base`, or from the working directory if that is NULL. The caller frees the
 * result. On failure it is NULL, with errno set.
 */
char *path_absolute(const char *base, const char *path);

/* Whether `path` is `directory` or lies below it. Both are as path_absolute() gives them. */
bool path_is_within(const char *path, const char *directory);

/* The few things that commands do to local files. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "core/problem.h"
#include "core/setup/path.h"

bool same_file(const char *a, const char *b);

/* As mkdir -p. */
int make_directories(const char *path, struct problem *problem);

/* Gives `path` the contents `text` in one step, so that a reader sees the old or the new. */
int replace_file(const char *path, const char *text, struct problem *problem);

/* The same for any bytes. The new contents also survive a loss of power. */
int replace_file_durably(const char *path, const void *bytes, size_t size, struct problem *problem);

/* Putting LIBIO and the plugins into the environment of later programs, and taking them out. */
#pragma once

#include <stdbool.h>

#include "core/problem.h"

/* Adds them to LD_PRELOAD. `by_search` tells whether LD_LIBRARY_PATH is needed to find them. */
int preload_add(bool with_plugins, bool *by_search, struct problem *problem);

int preload_remove(struct problem *problem);

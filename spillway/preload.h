/* Putting LIBIO into this process's environment, for the programs it starts, and taking it out. */
#pragma once

#include <stdbool.h>

#include "core/problem.h"

/* Adds it to LD_PRELOAD. `by_search` tells whether LD_LIBRARY_PATH is needed to find it. */
int preload_add(bool *by_search, struct problem *problem);

int preload_remove(struct problem *problem);

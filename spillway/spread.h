/* Asking many servers at once. */
#pragma once

#include <stddef.h>

typedef void errand(void *context, size_t index);

/* Runs `run` for each index below `count`, on up to `threads` threads, of which this is one. */
void spread(size_t count, size_t threads, errand *run, void *context);

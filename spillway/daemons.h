/* The processes of a one-machine cluster, known by their pid files, whatever its configs now say.
 */
#pragma once

#include <stdbool.h>

#include "core/problem.h"

bool daemons_are_running(const char *directory);

/* Stops the mount processes, and then the servers. Counts in `*stopped` those that were alive. */
int daemons_stop(const char *directory, size_t *stopped, struct problem *problem);

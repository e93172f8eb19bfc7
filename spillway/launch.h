/* Starting servers or mounts of a cluster, and waiting until they can be used. */
#pragma once

#include "spillway/roster.h"

/*
 * From now on ^C and its like don't end this process. They make launch() fail with -EINTR, so
 * that its caller can stop what it has started.
 */
void launch_defer_signals(void);

/*
 * Starts those of `members` that are marked as `started`, side by side. Each one's output goes to
 * its log. If one fails, `problem` has its last words from there.
 */
int launch(const struct member *members, size_t count, const char *default_log_dir,
	   struct problem *problem);

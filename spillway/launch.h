/* Starting one server or mount of a cluster, and waiting until it can be used. */
#pragma once

#include "spillway/roster.h"

/*
 * From now on ^C and its like don't end this process. They make launch() fail with -EINTR, so
 * that its caller can stop what it has started.
 */
void launch_defer_signals(void);

/* The member's output goes to its log. If it fails, `problem` has its last words from there. */
int launch(const struct member *member, const char *default_log_dir, struct problem *problem);

/* Getting every member of a roster running. */
#pragma once

#include "spillway/roster.h"

/*
 * Starts those of the first `count` members that have died or never ran, and marks them as
 * `started`. If any can't be had, it stops those again, and leaves the others as they were.
 */
int revive(struct roster *roster, size_t count, const char *default_log_dir,
	   struct problem *problem);

/*
 * File systems that this node has mounted on directories inside a mount of Spillway's. The servers
 * know nothing of them, and would act on what they hide.
 */
#pragma once

#include "hadash/location.h"

/* What a command does with a path. */
enum reach {
	REACH_FILE,
	REACH_TREE,
	REACH_REMOVAL, /* it may remove anything in the tree */
};

bool inner_mounts_exist(const struct location *location);

/*
 * Refuses a path that lies in one, or a removal above one; of a tree above one it warns. `name` is
 * the path from the root of the location's mount. Returns an exit status.
 */
int inner_mounts_check(const char *typed, const struct location *location, const char *name,
		       enum reach reach);

/* Which file system a user's path is on. No mount of Spillway's is touched, so none can hang it. */
#pragma once

#include "core/setup/config.h"
#include "core/setup/path.h"

enum realm {
	REALM_LOCAL,
	REALM_HADAFS,
	REALM_LWFS,
};

struct location {
	enum realm realm;

	/* Absolute. Up to the mount path it has no link, "." or ".."; the rest is as typed. */
	struct path path;
	size_t mount_length; /* of that first part; 0 in REALM_LOCAL */
	bool ends_in_link;   /* a local one, which was followed */
	char group[CONFIG_GROUP_MAX + 1];
};

/*
 * Knows the config's two mount paths, and whatever groups are mounted on this node. A local link at
 * the end of `typed` is followed too. The file need not exist. Gives -EXDEV under a bind mount of a
 * subdirectory, where the servers would take the path for another.
 */
int location_find(const struct config *config, const char *typed, struct location *location);

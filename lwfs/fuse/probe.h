#pragma once

#include "lwfs/fuse/mount.h"

/*
 * Picks this node's server among `servers`, or the next that answers, and proves that the key and
 * the export are right. Fills in the settings' server, address and root. A negative `node` goes by
 * the host's name. `key_path` is for the message.
 */
int probe_servers(const struct hostlist *servers, long node, const char *key_path,
		  struct mount_settings *settings, struct problem *problem);

#pragma once

#include "lwfs/fuse/mount.h"

/*
 * Takes the `first` of `servers`, or the next that answers, and proves that the key and the export
 * are right. Fills in the settings' server, address and root.
 */
int probe_servers(const struct hostlist *servers, size_t first, struct mount_settings *settings,
		  struct problem *problem);

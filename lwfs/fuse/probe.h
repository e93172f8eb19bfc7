#pragma once

#include "lwfs/fuse/mount.h"

/*
 * Takes the node's own server, or the next that answers, and proves that the key and the export are
 * right. Fills in the settings' answered, server, address and root.
 */
int probe_servers(struct mount_settings *settings, struct problem *problem);

/* What fstab's users expect of a network file system beyond one try at mounting it. */
#pragma once

#include "lwfs/fuse/mount.h"
#include "lwfs/fuse/options.h"

/* As probe_servers(), but for `minutes` it tries again while no server can be reached. */
int fstab_await_servers(struct mount_settings *settings, uint64_t minutes, struct problem *problem);

/* Gives the mount on `options->point`, which must be of this `type`, the kernel's options. */
int fstab_remount(const char *type, const struct mount_options *options, struct problem *problem);

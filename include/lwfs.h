/* What a program can ask of an LWFS mount. It needs no library. */
#ifndef LWFS_H
#define LWFS_H

/* The type of an LWFS mount in /proc/mounts. */
#define LWFS_MOUNT_TYPE "fuse.lwfs"

/*
 * getxattr(2) with this name, on any file of a mount, gives a JSON object that describes the mount.
 * The mount answers it without its server. mount.lwfs(8) lists the fields.
 */
#define LWFS_STATUS_XATTR "system.lwfs.status"

#endif

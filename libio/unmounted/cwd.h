/*
 * A working directory on a volume. The kernel's own is then a deleted directory, whose path says
 * where the process really is. So every kind of child inherits it, whatever its environment, and a
 * relative path that LIBIO misses finds nothing.
 */
#pragma once

#include "libio/unmounted/volumes.h"

/* A file that a walk can start from. */
struct spot {
	struct volume *volume; /* NULL for a local one, whose path is absolute */
	struct file_id id;
	char path[PATH_MAX];
};

/* Makes `spot` a local one, with the target of the local link `path`. */
int spot_read_link(const char *path, struct spot *spot);

/* False if the working directory is surely on no volume. It is cheap. */
bool cwd_may_be_on_volume(const struct visit *visit);

/* Gives TO_KERNEL if the kernel can't tell. */
int cwd_find(struct spot *spot);
int cwd_enter(const struct volume *volume, struct file_id id, const char *path);

/* `spot->path` has the target of a link in /proc. If that is such a directory, this fills it in. */
bool cwd_decode(struct spot *spot);

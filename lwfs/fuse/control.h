/* The control socket, over which LIBIO gets the board and tickets, and gives rings and notices. */
#pragma once

#include "lwfs/fuse/mount.h"

int control_start(struct mount *mount);

/* Whether this is the main thread of a process whose LIBIO is connected. */
bool control_knows(struct mount *mount, pid_t thread);

uint64_t control_name(const struct mount *mount);
struct door control_door(const struct mount *mount, struct file_id file);

/* The callers of these hold the node's mutex. */
#pragma once

#include "lwfs/fuse/opens.h"

/* A process's POSIX locks on a file end when it closes any descriptor of it. */
int locks_drop_owner(struct caller *caller, struct open *open, uint64_t owner);

/* Takes note that the locks taken through an open have ended with it. */
void locks_forget(struct mount *mount, struct open *open);

/* The end of a mount: the writes that it has accepted go out, and what is open is closed. */
#pragma once

#include "lwfs/fuse/mount.h"

#define PARTING_PATIENCE (2 * NS_PER_SECOND)

/* Logs each file whose writes it could not send. Nodes stay locked, so no more are accepted. */
void parting_close_all(struct mount *mount);

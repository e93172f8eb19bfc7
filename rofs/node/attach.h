/* Putting a file system on a source: the kernel's over a loop device for root, else squashfuse. */
#pragma once

#include <linux/loop.h>

#include "rofs/node/source.h"

/* It lets go of the source by itself once it is unmounted. */
struct loop {
	char device[32]; /* empty if there is none */
	char mark[LO_NAME_SIZE];
};

/* `file` is the source, open. Sets the mount's type. */
int attach(struct plan *plan, const struct source *source, int file, struct loop *loop,
	   struct problem *problem);

/* Whether the device is still ours. */
bool loop_is_attached(const struct loop *loop);

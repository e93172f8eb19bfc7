/* An image's bytes as a local file or device, kept readable while any server has them. */
#pragma once

#include "core/setup/config.h"
#include "rofs/node/mounts.h"

/* What is to be mounted, and where. */
struct plan {
	const struct config *config;
	struct access access;
	size_t home; /* this node's server */
	struct mount mount;
};

struct source {
	struct path path; /* good until hide() */
	int ended;	  /* readable once nothing has it open any more; -1 if it can't tell */

	void (*hide)(struct source *self);

	/* Adds "initiator", "server", "requests" and "read_bytes". */
	void (*report)(struct source *self, json_t *report);

	/* Logs out, and frees it. Reads fail from now on, even those that wait. */
	void (*close)(struct source *self);
};

/* By libiscsi, as a FUSE file. */
int fuse_source_open(const struct plan *plan, struct source **source, struct problem *problem);

/* By the kernel's initiator, as a SCSI disk. It writes the session into the mount's note. */
bool kernel_initiator_is_here(void);
int kernel_source_open(struct plan *plan, struct source **source, struct problem *problem);

/* Writing the configs of a one-machine cluster, and changing them as `spillway up` is told to. */
#pragma once

#include "spillway/cluster.h"

/* What was asked for. Whatever is 0 or NULL stays as it is, or gets its default. */
struct wishes {
	size_t servers;
	size_t nodes;
	const char *consistency; /* as consistency_name() spells it */
	const char *export;	 /* absolute */
	const char *transport;
	const char *address;
};

/*
 * Brings the configs in line with `wishes`. Nodes can be added at any time. Any other change is
 * refused while some of the cluster is `running`.
 */
int configure(const char *directory, const struct wishes *wishes, bool running,
	      struct problem *problem);

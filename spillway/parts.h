/* The file systems of the stack, as far as starting, stopping and watching them goes. */
#pragma once

#include <jansson.h>

#include "core/setup/config.h"

struct part {
	const char *name;	      /* of its section, its mount path and its source directory */
	const char *server;	      /* the daemon */
	const char *mounter;	      /* the mount program; NULL if users mount, not `up` */
	const char *mount_type;	      /* as the mount table has it */
	const char *status_attribute; /* the extended attribute that a mount answers with JSON */
	unsigned ports;		      /* that a server may listen on, in a row */
	const char *stores;	      /* the directory of its servers' stores, if they have any */
	bool is_spread; /* each server keeps a share of the data, so their number is fixed */
	bool has_consistency;
	bool has_async;
	const struct service_config *(*service)(const struct config *config);

	/* Asks a server for its totals, as a JSON object that the caller releases. */
	int (*ask_server)(const struct host *host, uint64_t timeout_ns, json_t **report,
			  struct problem *problem);
};

/* In the order they start. The last has no name. */
extern const struct part parts[];

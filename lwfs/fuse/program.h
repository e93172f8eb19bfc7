/*
 * What mount.lwfs and mount.hadafs do alike: from the command line and the config to a mount that
 * runs in the background.
 */
#pragma once

#include "core/setup/config.h"

/* What to mount. */
struct mount_source {
	const struct hostlist *servers;
	size_t first;	    /* the one to try first */
	const char *export; /* the name that they know it by */
	const char *lender; /* the name of their program, if they lend descriptors */
};

struct mount_program {
	const char *name;    /* "mount.lwfs" */
	const char *type;    /* "lwfs": also its section of the config */
	const char *operand; /* "SERVERS:/EXPORT" */
	const char *summary; /* the line of --help that says what it does */
	bool has_async;
	bool is_known_by_export; /* the mount table shows no server */
	const struct service_config *(*service)(const struct config *config);

	/* `operand` is NULL if none was given. It may be changed, and it outlives `source`. */
	int (*find_source)(const struct config *config, char *operand, struct mount_source *source,
			   struct problem *problem);
};

/* The whole of main(). */
int mount_program_run(const struct mount_program *program, int argc, char **argv);

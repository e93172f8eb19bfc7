/* Which sections and keys spillway.conf has, and where in struct config each value goes. */
#pragma once

#include "core/setup/config.h"
#include "core/setup/setting.h"

/* How the sections that each server has to itself, as [lwfsd-3], are laid out. */
struct per_server {
	const char *parent; /* the section whose `servers` they count through */

	/* Allocates them all, with what they inherit from the parent. */
	int (*create)(struct config *config);

	/* If set, tests the parent's keys against each other. `*culprit` is the field to blame. */
	int (*check)(const struct config *config, const void **culprit, struct problem *problem);
};

struct section {
	const char *name; /* "lwfs"; "lwfsd-N" for one that each server has */
	const struct setting *settings;
	size_t setting_count;
	size_t offset; /* of its struct in struct config, or of its parent's service_config */
	const struct per_server *per_server; /* NULL for a section that all share */
};

/* Parents come before their servers' sections. The last has no name. */
extern const struct section config_sections[];

/* Which sections and keys spillway.conf has, and where in struct config each value goes. */
#pragma once

#include "core/setup/config.h"
#include "core/setup/setting.h"

/* How the sections that each server has to itself, as [lwfsd-3], are laid out. */
struct per_server {
	const char *parent; /* the section whose `servers` they count through */
	size_t (*count)(const struct config *config);
	void *(*at)(const struct config *config, size_t index);

	/* Allocates them all, with what they inherit from the parent. */
	int (*create)(struct config *config);
};

struct section {
	const char *name; /* "lwfs"; "lwfsd-N" for one that each server has */
	const struct setting *settings;
	size_t setting_count;
	size_t offset;			     /* of its struct in struct config, unless... */
	const struct per_server *per_server; /* ...this is set */
};

/* Parents come before their servers' sections. The last has no name. */
extern const struct section config_sections[];

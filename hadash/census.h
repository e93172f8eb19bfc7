/* How all the servers of the config are, whatever their groups, as any one of them finds out. */
#pragma once

#include "hadafs/map.h"
#include "hadash/orders.h"

struct census {
	struct config *config;
	struct config
		login; /* a shallow copy, with the name of the group of the server that answers */
	char export[GROUP_NAME_MAX + 1];
	struct bridge bridge;
	size_t server; /* that the bridge is to */
	bool is_connected;

	size_t count;
	struct server_entry {
		int error;
		struct standing standing;
	} * servers;
};

/* May be repeated. It starts with `config` set, and all else zeroed. */
int census_take(struct census *census, struct problem *problem);
void census_free(struct census *census);

/* The latest map of the group, or NULL. It lasts until the next census. */
const struct map *census_map(const struct census *census, const char *group);

/* The group that the server has a share of, or should have; or NULL. */
const struct map *census_group_of(const struct census *census, unsigned server);

/* "up", "down", "replaced", "joining" or "leaving" */
const char *census_state(const struct census *census, const struct map *map, unsigned server);

/* Whether it answers, with the store that the map counts on. */
bool census_is_there(const struct census *census, const struct map *map, unsigned server);

/* Hands the map to the server. Gives -EAGAIN if another change came first. */
int census_propose(struct census *census, unsigned server, const struct map *map);

/*
 * Marks the servers that `text` lists, as hadafsd-N, N or hosts of the config, with ranges in
 * brackets. Returns how many it names, or -EINVAL.
 */
int servers_choose(const struct config *config, const char *text, bool chosen[GROUP_MEMBERS_MAX],
		   struct problem *problem);

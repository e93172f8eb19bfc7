/*
 * Which servers make up a group. A map never changes: a change makes a new one, with the next
 * epoch. Servers store it and pass it on in one layout, and hadash plans with it.
 */
#pragma once

#include "core/codec.h"
#include "core/util.h"

#define GROUP_MEMBERS_MAX 1024 /* and every server's number is below this */
#define GROUP_NAME_MAX 63
#define GROUP_USERS_MAX 256

/* What a server exports once its group is deleted. No group can have this name. */
#define NO_GROUP "(no group)"

/* A change passes through these from the last to the first. Adding servers needs no PHASE_DATA. */
enum phase {
	PHASE_SETTLED,
	PHASE_NAMES, /* names and records go to their new keepers */
	PHASE_DATA,  /* pieces leave */
	PHASE_LIMIT
};

enum role {
	ROLE_NONE,
	ROLE_STAYING,
	ROLE_JOINING,
	ROLE_LEAVING,
	ROLE_LOST, /* it was given up, and is no member */
	ROLE_LIMIT
};

struct map {
	uint64_t id; /* random; 0 in the map of a server that knows no group yet */
	uint64_t epoch;
	char name[GROUP_NAME_MAX + 1];
	uint32_t phase;
	uint32_t user_count; /* 0: it is open to all */
	uint32_t users[GROUP_USERS_MAX];

	/* By server number. */
	uint8_t roles[GROUP_MEMBERS_MAX];
	uint64_t stores[GROUP_MEMBERS_MAX]; /* the id of the store that has its share */

	/* What map_index() derives. A deleted group has no members. */
	uint32_t count;
	uint16_t members[GROUP_MEMBERS_MAX];
};

#define MAP_SIZE_MAX (128 + 4 * GROUP_USERS_MAX + 16 * GROUP_MEMBERS_MAX)

void code_map(struct codec codec, struct map *map);

/* Follows any change to `roles`. */
void map_index(struct map *map);

static inline bool map_has(const struct map *map, unsigned server)
{
	return server < GROUP_MEMBERS_MAX && map->roles[server] && map->roles[server] != ROLE_LOST;
}

/* Whether new content may go there. */
static inline bool map_is_open(const struct map *map, unsigned server)
{
	return map_has(map, server) && map->roles[server] != ROLE_LEAVING;
}

/* Lists those, and returns how many. */
size_t map_list_open(const struct map *map, uint16_t members[GROUP_MEMBERS_MAX]);

/* What a request carries to say which map it was planned by. Never 0, which stands for any. */
static inline uint64_t map_tag(const struct map *map)
{
	return (map->id + map->epoch) ?: 1;
}

/* The member that makes the next map. */
unsigned map_leader(const struct map *map);

/* The member that a name with this hash belongs to. */
unsigned map_keeper(const struct map *map, uint64_t hash);

/* Where it may still be. That is the keeper too, unless names are moving. */
unsigned map_former_keeper(const struct map *map, uint64_t hash);

/* Spreads things evenly over the members that are open to content. */
unsigned map_choose(const struct map *map, uint64_t hash);

/* Makes it the map that follows once every member has done its part. */
void map_advance(struct map *map);

/* Follows the loss of members, which may have been all that stayed through a change. */
void map_recover(struct map *map);

/* SplitMix64's finalizer. It is part of the stored format. */
uint64_t mix(uint64_t x);

#define DELAYS_SIZE_MAX (24 * KIB)

/* How a server is. It knows the map of one group, of which it need not be a member. */
struct standing {
	uint64_t store;
	uint64_t finished;	  /* the tag of the last map under which it has done its part */
	uint64_t size, available; /* bytes */
	uint32_t has_names;
	struct map map;

	/* What its part of a change is waiting for, as a run of `struct trouble`. */
	uint32_t delays_size;
	uint8_t delays[DELAYS_SIZE_MAX];
};

#define STANDING_SIZE_MAX (64 + MAP_SIZE_MAX + DELAYS_SIZE_MAX)

void code_standing(struct codec codec, struct standing *standing);

/* Whether the server's store is the one that holds its share of the group. */
static inline bool map_has_store(const struct map *map, unsigned server, uint64_t store)
{
	return map_has(map, server) && map->stores[server] == store;
}

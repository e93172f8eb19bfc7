/*
 * How servers come to have the same map. Each map has one leader, which alone makes the next, and
 * does so only when every member has the present one. Any two servers that talk keep the later.
 */
#pragma once

#include "hadafs/server/mesh/answers.h"

/* This member's part in a change. */
struct progress {
	pthread_mutex_t mutex;
	uint64_t finished; /* these three are as in its standing */
	uint32_t delays_size;
	uint8_t delays[DELAYS_SIZE_MAX];

	/* A query must not miss a name that moves, so each of its questions holds moves up. */
	_Atomic uint64_t queried_at;
	atomic_bool is_moving;

	const struct map *told; /* the last that it has told everyone of */
	unsigned partner;
	uint64_t started;
};

void gossip_start(struct group *group);

/* A chore. It also founds the first group, and leads a change from phase to phase. */
uint64_t gossip_run(struct group *group);

/* Follows -EREMCHG under the map `seen`. */
void gossip_catch_up(struct group *group, const struct map *seen);

/* Swaps maps with any server, and gives its standing. */
int gossip_with(struct group *group, unsigned server, struct standing *standing);

/* Has `server` take a map that follows its own, or founds a group. Gives -EAGAIN if it is late. */
int gossip_propose(struct group *group, unsigned server, const struct map *map);

int gossip_on_standing(struct inquiry *inquiry);
int gossip_on_proposal(struct inquiry *inquiry);

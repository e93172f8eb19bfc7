/*
 * The bridge's side of a change, by two-phase commit where it spans members. Each member syncs its
 * steps, then the bridge syncs its decision, and keeps that until every member has synced the
 * outcome. A transaction that its bridge does not know has failed. So a change is whole whoever
 * crashes or loses power, and nothing ever needs repair.
 */
#pragma once

#include "hadafs/server/mesh/group.h"
#include "hadafs/server/store/steps.h"

/* Steps, in their encoded form. */
struct plan {
	uint8_t *steps;
	size_t size;
	bool is_durable; /* it is synced even if it is one member's alone */
	size_t member_count;
	uint16_t members[GROUP_MEMBERS_MAX];
};

void plan_free(struct plan *plan);

#define AUTO_PLAN(name)                                                                            \
	__attribute__((cleanup(plan_free))) struct plan name;                                      \
	memset(&(name), 0, offsetof(struct plan, members))

void plan_add(struct plan *plan, struct step step);

/* Gives the error of a step's check, or -EIO, after which one member's own may have happened. */
int plan_run(struct group *group, const struct map *map, const struct plan *plan,
	     struct patience *patience);

bool transaction_is_known(struct group *group, uint64_t id);

/* Finishes what a crash or an absence has left, as bridge and as member. */
void transactions_tidy(struct group *group);

int transactions_load(struct group *group);
void transactions_free(struct group *group);

/*
 * The roll call. A home that has restarted, or has lost touch with a bridge, does not know who has
 * its files open for writing. So it has every member announce its writers again. Once all have, the
 * live files that nobody claimed get their size and time published.
 */
#pragma once

#include "hadafs/server/mesh/answers.h"

/* A chore of the home's. */
uint64_t roll_take(struct group *group);

/* Gives -EAGAIN until this member has announced its writers since it first heard of that call. */
int roll_on_call(struct inquiry *inquiry);

/* Whether the bridge should announce its writers. When it has, it sets `announced` to `*round`. */
static inline bool roll_is_called(const struct group *group, uint64_t *round)
{
	*round = group->roll_calls;
	return *round != group->announced;
}

/* What a member does on its own: finish transactions, publish sizes, and free space. */
#pragma once

#include "hadafs/server/mesh/group.h"

/* A deleted file's space comes back within about two of these. */
#define UPKEEP_PERIOD (100 * NS_PER_MS)
#define UPKEEP_UNTIL_WOKEN (3600 * NS_PER_SECOND)

/* Each has a thread, so that a long one delays no other. It returns when it is next due. */
typedef uint64_t chore(struct group *group);

/* `extra` is one more, from a layer above. */
int upkeep_start(struct group *group, chore *extra);

/* Makes every chore due, since the map has changed. */
void upkeep_wake(struct group *group);

/* The group is stopping. The caller frees `upkeep`, once nothing can wake it. */
void upkeep_stop(struct group *group);

/* What a member does on its own: finish transactions, publish sizes, and free space. */
#pragma once

#include "hadafs/server/mesh/group.h"

/* A deleted file's space comes back within about two of these. */
#define UPKEEP_PERIOD (100 * NS_PER_MS)

int upkeep_start(struct group *group);

/* The group is stopping. */
void upkeep_stop(struct group *group);

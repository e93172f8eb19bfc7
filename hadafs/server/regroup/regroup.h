/*
 * A member's part in a change of its group. It keeps no state but the map: after a crash it looks
 * at what is still here, and carries on.
 */
#pragma once

#include "hadafs/server/mesh/group.h"

/* A chore. */
uint64_t regroup_run(struct group *group);

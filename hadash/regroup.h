/* Changes to a group. hadash plans the next map; the servers do the rest, with or without it. */
#pragma once

#include "hadash/census.h"

struct change {
	struct site site;
	struct census census; /* taken */
	const char *group;
	bool chosen[GROUP_MEMBERS_MAX];
	bool gives_up, is_forced;
	uint32_t user_count;
	uint32_t users[GROUP_USERS_MAX];
};

/* Each says what went wrong, and returns the exit status. Run again, each carries on. */
int group_create(struct change *change);
int group_add(struct change *change);
int group_remove(struct change *change);
int group_delete(struct change *change);
int group_limit(struct change *change);

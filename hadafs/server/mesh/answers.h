/* The back end of the mesh: a member's store, as its peers and its own bridge use it. */
#pragma once

#include "hadafs/server/mesh/group.h"

void answers_start(struct group *group);

/* A question, as its handler gets it. */
struct inquiry {
	struct group *group;
	struct store *store;
	const struct request *request;
	uint64_t number;
	struct wire given; /* may share its memory with `out` */
	struct codec out;
};

/* An answer to ASK_LISTING is a run of these, in order. One with hash 0 says that no more follow.
 */
struct listed {
	uint64_t hash;
	const char *name;
	struct target target;
	uint32_t has_summary;
	struct summary summary;
};

#define LISTED_SIZE_MAX (64 + NAME_MAX + SUMMARY_SIZE_MAX)

/* The answer to ASK_NAME is one too, with no name. */
void code_listed(struct codec codec, struct listed *listed);

void code_space(struct codec codec, struct fs_stats *stats);

/* Asking several members at once. */
#pragma once

#include "hadafs/server/mesh/group.h"

/* The answers of several members to one question. The caller frees it. */
struct survey {
	size_t count;
	struct answer {
		unsigned member;
		int status;
		struct wire wire;
		struct channel *channel;
	} answers[];
};

/* Asks them at the same time. No `members` stands for all. */
struct survey *survey(struct group *group, const uint16_t *members, size_t count,
		      const struct request *request, struct patience *patience);

/* The same with a request for each. All have the same `length`. */
struct survey *survey_each(struct group *group, const uint16_t *members, size_t count,
			   const struct request *requests, struct patience *patience);

/* Asks all members of the map, each of which must have that map. */
struct survey *survey_map(struct group *group, const struct map *map, struct request request,
			  struct patience *patience);

/* The first error among the answers. */
int survey_error(const struct survey *survey);

/* Brings the size, blocks and times of a live file's summary up to date, or gives -EMOVED. */
int group_measure(struct group *group, struct summary *summary, struct patience *patience);

/* The parts of member_call(), which surveys and handles put together in their own ways. */
#pragma once

#include "hadafs/server/mesh/group.h"

/* For a call that has no patience. */
#define HURRY_LIMIT NS_PER_SECOND

struct unclosed {
	uint64_t token;
	struct unclosed *next;
};

struct patience patience_for(struct group *group, uint64_t ns);

bool member_is_away(const struct member *member);

/* Notes how a call went, and gives -ENOTCONN for any way of not being there. */
int member_heard(struct member *member, int error);

/* `*holder` is what the request is on, or NULL; an OPEN sets it. */
int member_call_self(struct group *group, const struct request *request, struct reply *reply,
		     struct holder **holder);
int member_call_once(struct group *group, unsigned number, const struct request *request,
		     struct reply *reply, struct patience *patience);

bool call_is_worth_repeating(const struct request *request, int error);

/* What a bridge has open at the members, itself among them. */
#pragma once

#include "hadafs/server/mesh/group.h"
#include "lwfs/client/unsynced.h"

/* A hold or a piece that is open at a member. */
struct handle {
	atomic_uint member;
	_Atomic uint64_t token;	    /* 0 while it is not open */
	struct holder *_Atomic own; /* in its place, if the member is this one */
	struct holder *retired;	    /* earlier ones, which a request may still be using */
	struct unsynced unsynced;   /* of a piece at other members */
};

static inline bool handle_is_open(const struct handle *handle)
{
	return handle->own || handle->token;
}

/* `quota` is that of a piece, or 0. */
int handle_open(struct group *group, struct handle *handle, struct file_id id, uint32_t flags,
		uint64_t quota, struct patience *patience);

/* Gives -ENOTOKEN if the member has lost it, and then it is no longer open. */
int handle_call(struct group *group, struct handle *handle, struct request *request,
		struct reply *reply, struct patience *patience);
void handle_close(struct group *group, struct handle *handle);

/* Makes it a handle at another member, not yet open. Calls on it may be under way. */
void handle_redirect(struct group *group, struct handle *handle, unsigned member);

/* Keeps the sessions in which it has opens from running out, and makes up for missed closes. */
void group_keep_alive(struct group *group);

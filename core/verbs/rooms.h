/*
 * Where replies' bulk data lands on a client. A room is registered for one request, with the length
 * that it asks for, and for no longer than until the reply. So no registration outlives the call
 * that lent the program's buffer, and a server can write nowhere else.
 */
#pragma once

#include "core/verbs/library.h"
#include "core/verbs/message.h"

#define ROOMS_MAX 16

struct room {
	uint64_t id; /* of its request */
	bool is_taken;
	struct ibv_mr *registration;
	char *place;
	size_t length;
	char *own; /* for a reply whose reader has not said where it belongs */
};

struct rooms {
	struct room rooms[ROOMS_MAX];
};

/* Makes a room for the reply to `frame`, if one can be had, and describes it in `region`. */
bool rooms_offer(struct rooms *rooms, struct ibv_pd *domain, const struct frame *frame,
		 struct region *region);

/* The room of the request with that id, or NULL. */
struct room *rooms_find(struct rooms *rooms, uint64_t id);

/* Takes it from the server. It stays the link's until `is_taken` is cleared. */
int room_lock(struct room *room);

/* Whether the server can write to any caller's memory. */
bool rooms_are_lent(const struct rooms *rooms);

/* Without `deregister`, it calls nothing but munmap. */
void rooms_free(struct rooms *rooms, bool deregister);

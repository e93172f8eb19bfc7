/* How many builds run at once, and how much of the store a user may fill. */
#pragma once

#include "rofs/server/visit.h"

#define BUILDS_PER_USER 2

/* A place among the running builds. */
struct berth {
	struct server *server; /* NULL while it has none */
	uid_t uid;
	struct berth *next;
};

/* Gives -EBUSY, at once, if there is none for the visitor. */
int berth_take(struct visit *visit, struct berth *berth);
void berth_leave(struct berth *berth);

/* How many bytes the visitor's next image may have; -EDQUOT if there may be none. */
int allowance_left(struct visit *visit, uint64_t *room);

/* Fills in the problem for an image that has outgrown that, and returns -EDQUOT. */
int allowance_exceeded(struct visit *visit);

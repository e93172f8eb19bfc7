/*
 * A shadow's open at the server. Each process that uses one that it did not open asks the server
 * to keep it, so that it outlives the opener. If the server has lost it all the same, as at a
 * restart, it is opened again.
 */
#pragma once

#include "libio/unmounted/shadows.h"

/* The token for I/O: under a process's locks it is theirs, so that losing them fails the I/O. */
uint64_t shadow_token(const struct shadow *shadow);

/* Makes a request on that token, which it fills in. `reply` may be NULL. */
int shadow_ask(struct shadow *shadow, struct request *request, struct reply *reply);

/* The same on the token that all processes share. */
int shadow_ask_shared(struct shadow *shadow, struct request *request, struct reply *reply);

/* Opens the file once more, and gives the new token. */
int shadow_open_again(struct shadow *shadow, uint64_t *token);

/* Sends KEEP for its tokens, so that they last as long as this process's session does. */
void shadow_keep(struct shadow *shadow, bool briefly);

/* Moves the bytes by a borrowed descriptor. Gives -EAGAIN if they must go to the server. */
ssize_t shadow_move_by_loan(struct shadow *shadow, void *bytes, size_t length, uint64_t offset,
			    bool writes);

/* Lets other nodes see what was written. */
int shadow_publish(struct shadow *shadow);

/* Does what closing the descriptor should. */
ssize_t shadow_leave(struct shadow *shadow, void *unused);

static inline bool record_has_locks(const struct record *record)
{
	return record->has_flock || record->span.end;
}

/* Of this process's byte-range locks. It is the same after exec, and new after fork. */
extern _Atomic uint64_t process_lock_owner;

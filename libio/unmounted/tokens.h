/*
 * A shadow's open at the server. Each process that uses one that it did not open asks the server
 * to keep it, so that it outlives the opener. If the server has lost it all the same, as at a
 * restart, it is opened again.
 */
#pragma once

#include "libio/unmounted/shadows.h"

/* The token for I/O: under a process's locks it is theirs, so that losing them fails the I/O. */
uint64_t shadow_token(const struct shadow *shadow);
uint64_t shadow_site(const struct shadow *shadow);

/* Puts a new token in the place of `former`, unless another thread or process was quicker. */
bool token_replace(_Atomic uint64_t *token, _Atomic uint64_t *site, uint64_t former,
		   const struct reply *opened);

/* The same for the token that all processes share. If it is too late, it closes the new one. */
void shadow_take_token(struct shadow *shadow, uint64_t former, const struct reply *opened);

/* Makes a request on that token, which it fills in. `reply` may be NULL. */
int shadow_ask(struct shadow *shadow, struct request *request, struct reply *reply);

/* The same on the token that all processes share. */
int shadow_ask_shared(struct shadow *shadow, struct request *request, struct reply *reply);

/* The request that opens the file once more. */
struct request shadow_reopening(const struct shadow *shadow, char path[PATH_MAX]);

/* Makes it, at `site` if that is not 0 and can be had. */
int shadow_open_again(struct shadow *shadow, uint64_t site, struct reply *opened);

/* Closes the open that was for this process's locks, if there is one. */
void shadow_drop_claim(struct shadow *shadow);

int shadow_describe(struct shadow *shadow, struct attr *attr);

/* `flags` are those of FSYNC. */
int shadow_sync(struct shadow *shadow, uint32_t flags);

/* Sends KEEP for its tokens, so that they last as long as this process's session does. */
void shadow_keep(struct shadow *shadow, bool briefly);
void shadow_keep_no_longer(struct shadow *shadow);

/* Whether this process has opened the shared token, or has sent KEEP for it. */
bool shadow_is_kept(const struct shadow *shadow);

/* Lets other nodes see what was written. */
int shadow_publish(struct shadow *shadow);

static inline bool record_has_locks(const struct record *record)
{
	return record->has_flock || record->span.end;
}

/* Of this process's byte-range locks. It is the same after exec, and new after fork. */
extern _Atomic uint64_t process_lock_owner;

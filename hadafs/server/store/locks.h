/* A file's locks, which its home keeps in memory. They are only ever tried. */
#pragma once

#include "hadafs/server/store/holds.h"

/* The owner in a FLOCK request that a bridge makes for itself, to append to a striped file. */
#define APPEND_LOCK_OWNER 1

/* Serves LOCK, TEST_LOCK and FLOCK. */
int locks_serve(struct store *store, struct holder *holder, const struct request *request,
		struct reply *reply);

/* The caller holds the mutex. */
void locks_release(struct holder *holder);

/* Files that have no name left, and whose pieces are still to be removed. */
#pragma once

#include "hadafs/server/store/store.h"

struct doomed {
	struct summary summary;
	uint64_t due;
	struct doomed *prev, *next;
};

/* Adds to the batch the end of a record that has lost its last name. The caller holds the mutex. */
void doom(struct store *store, struct record *record, bool lingers);

/* Takes out those that are due and not held, whose records are then durably gone. */
struct doomed *doomed_take(struct store *store);

/* Takes one of those back. Unless it is done with, it is due again later. */
void doomed_finish(struct store *store, struct doomed *doomed, bool is_done);

/* Those that were open have `grace` seconds to be opened again. */
int doomed_load(struct store *store, unsigned grace);
void doomed_free(struct store *store);

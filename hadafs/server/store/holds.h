/*
 * Open files, at their home. A hold keeps a file that has lost its names, and has its locks. A
 * holder that is about to write marks the file live, and when the last such is gone the home
 * publishes the pieces' size and time in the record. pins.h has the pieces that are pinned.
 */
#pragma once

#include <uthash.h>

#include "hadafs/server/store/store.h"

struct hold {
	uint64_t file;
	unsigned holders;
	unsigned may_write; /* those of them that are open for writing */
	unsigned writers;
	unsigned awaited; /* those of them that stand for a writer who may come back */
	uint64_t marks;	  /* how many there have been */
	bool may_publish; /* it was not live before, so every writer is known here */
	bool is_unpublished;
	unsigned departures; /* of the record, to another home */
	struct held_lock *locks;
	struct hold *prev, *next;
	UT_hash_handle hh;
};

/* What a token of the mesh stands for: this, or a piece. */
struct holder {
	struct hold *hold; /* NULL for a piece */
	bool may_write, writes;
	unsigned departures;	/* the hold's, when this was opened */
	struct holder *retired; /* for its opener, who may have several to close */
};

void holds_start(struct store *store, const struct hadafs_settings *settings);

int holder_open(struct store *store, uint64_t file, bool may_write, struct holder **holder);
int holder_mark(struct store *store, struct holder *holder, uint32_t flags); /* of MARK */
void holder_close(struct store *store, struct holder *holder);

enum writers {
	WRITERS_NONE,
	WRITERS_UNSURE, /* one may yet announce itself */
	WRITERS_SOME,
};

enum writers hold_writers(struct store *store, uint64_t file);

/*
 * Gives -EMOVED once the record has left, and -EBUSY while that is in doubt. The caller of this and
 * the next four holds the mutex.
 */
int holder_check(struct store *store, const struct holder *holder);

enum hold_state {
	HOLD_NONE,
	HOLD_OPEN,
	HOLD_LOCKED,
	HOLD_UNPUBLISHED,
};

enum hold_state hold_state_of(struct store *store, uint64_t file);
bool file_is_held(struct store *store, uint64_t file);

/* The record has gone to another home. */
void hold_depart(struct store *store, uint64_t file);

/* The record has come from another. This holds it for a while, until its users have followed. */
void hold_expect(struct store *store, uint64_t file);

/* Lets go of those whose while ends by `now`. */
void holds_stop_expecting(struct store *store, uint64_t now);

/* Its bridge is out of touch, and may go on writing to the pieces. So the file stays live... */
void holder_abandon(struct store *store, const struct holder *holder);

/* ...until a roll call. When all have answered that, each live file is recovered, and it ends. */
void holds_call_roll(struct store *store);
void hold_recover(struct store *store, uint64_t file, uint64_t roll);
void holds_end_roll(struct store *store, uint64_t roll);

/* Gives a file that has no writer left, and the count of its marks. Publishing ends its turn. */
bool holds_next_unpublished(struct store *store, uint64_t *file, uint64_t *marks);

/* With no `measured`, the file stays live. */
void holds_publish(struct store *store, uint64_t file, uint64_t marks,
		   const struct summary *measured);

void holds_free(struct store *store);

/*
 * A piece is pinned while a client has its descriptor, which can't be taken back: it must stay
 * where it is. A pin also sets room aside for what the client may write.
 */
#pragma once

#include "hadafs/server/store/store.h"

/* Starts zeroed. */
struct pin {
	uint64_t file; /* 0 while it is not placed */
	uint64_t allowed;
	uint64_t until;		 /* when the client must ask again before it uses that */
	struct counted *counted; /* NULL if the piece is in no quota */
	struct pin *prev, *next;
};

void pin_place(struct store *store, struct pin *pin, const struct summary *file);
void pin_remove(struct store *store, struct pin *pin);

/* Takes back `returned` bytes of what was allowed, and allows up to `wanted` more. */
uint64_t pin_allow(struct store *store, struct pin *pin, uint64_t returned, uint64_t wanted);

/* Takes back the room that idle clients were allowed, if others may need it or it is a quota's. */
void pins_lapse(struct store *store);

bool piece_is_pinned(struct store *store, uint64_t file);

/*
 * A quota is a directory with a capacity, known by its inode number. Each member counts the bytes
 * of its own pieces below it, and lets them grow up to a ceiling. The ceilings of all members add
 * up to the capacity at most; bridge/capacity.c shares it out again whenever one is reached.
 *
 * A write reserves the most that it could take. That is put right when its piece is next measured.
 */
#pragma once

#include "hadafs/server/store/store.h"

/* A piece that counts towards a quota, for as long as someone uses it. */
struct counted;

int quotas_load(struct store *store);
void quotas_free(struct store *store);

/* The piece exists. From now on it counts, also after a restart. */
struct counted *counted_open(struct store *store, struct piece_id piece, uint64_t quota);
void counted_close(struct counted *counted);

/* The quota that a piece counts towards, or 0. */
uint64_t quota_of_piece(struct store *store, struct piece_id piece);

/* The piece has gone from this member. */
void quotas_drop_piece(struct store *store, struct piece_id piece);

/* Fails if the ceiling is too low, unless it is forced. */
bool counted_reserve(struct counted *counted, uint64_t bytes, bool is_forced);

/* Reserves what writing that range of `fd` could take, or gives -EDQUOT. Rewriting is free. */
int64_t counted_reserve_range(struct counted *counted, int fd, uint64_t offset, uint64_t length);

/* Follows every change to the piece, with what was reserved for it. It takes no lock. */
void counted_spend(struct counted *counted, uint64_t reserved);

/* Room has been set aside up to here, perhaps past the piece's end. */
void counted_extend(struct counted *counted, uint64_t end);

void counted_measure(struct counted *counted);

/* What is left below the ceiling. */
uint64_t counted_headroom(const struct counted *counted);

/* The most that a write can take. */
uint64_t quota_cost(uint64_t offset, uint64_t length);

/* How many bytes a request on a piece may fill. */
uint64_t request_growth(const struct request *request);

/* The position of ASK_QUOTA. */
enum quota_verb {
	QUOTA_COUNT = 1, /* answers the bytes in use; -ENOENT if it has no piece here */
	QUOTA_FREEZE,	 /* the same, and until the next of these it allows nothing more */
	QUOTA_ALLOT,	 /* the floor is its new ceiling */
	QUOTA_TAKE_TURN, /* to share it out; -EAGAIN while another bridge does */
	QUOTA_END_TURN,
};

int quotas_answer(struct store *store, const struct request *request, struct wire *answer);

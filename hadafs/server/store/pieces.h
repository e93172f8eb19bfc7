/*
 * A piece is the part of a file's content that one member has: a plain file named by the inode
 * number, made at the first write, with each byte at its offset in the whole.
 */
#pragma once

#include "hadafs/server/store/holds.h"

/* The stamp by which OPEN asks for a piece, not a hold. Those of files are odd. */
#define PIECE_STAMP 2

/* What OPEN names a piece by. */
static inline struct file_id piece_handle(struct piece_id piece)
{
	return (struct file_id){piece.file, PIECE_STAMP * ((uint64_t)piece.part + 1)};
}

struct piece_status {
	uint64_t size;
	uint64_t blocks;
	struct timespec mtime;
};

void code_piece_status(struct codec codec, struct piece_status *status);

int pieces_start(struct store *store, bool is_new);

/*
 * These give -ENOENT if it was never made, and -EMOVED if it has left. OPEN_WRITE makes it, and
 * OPEN_TRUNCATE first removes it, to take the copy of one that moves here. `quota` may be 0.
 */
int piece_open(struct store *store, struct piece_id id, uint32_t flags, uint64_t quota,
	       struct holder **piece);
int piece_measure(struct store *store, struct piece_id id, struct piece_status *status);

/* It also starts the piece on its way to the disk, so that many can be synced as quickly as one. */
int piece_set_mtime(struct store *store, struct piece_id id, struct timespec mtime);

/* Gives a new descriptor, with no more access than the flags of an OPEN ask for. */
int piece_descriptor(struct store *store, struct piece_id id, uint32_t flags);

/* Serves a request on its token. */
int piece_serve(struct store *store, struct call *call);
void piece_close(struct holder *piece);

int piece_remove(struct store *store, struct piece_id id);

/* Puts a note in the place of a frozen piece: that it has gone to `member`. */
int piece_forward(struct store *store, struct piece_id id, unsigned member);

/* Returns the member in such a note, or an error. */
int piece_find_forwarding(struct store *store, struct piece_id id);

/* Makes removals and notes durable. */
int pieces_sync_names(struct store *store);

/* Calls `visit` for every piece, for as long as that returns 0. */
typedef int piece_visitor(void *context, struct piece_id id);
int pieces_list(struct store *store, piece_visitor *visit, void *context);

#define PIECE_SHELVES 16 /* since creates in one directory wait for each other */

/* The same for a part of them. */
int pieces_list_shelf(struct store *store, unsigned shelf, piece_visitor *visit, void *context);

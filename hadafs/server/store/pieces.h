/*
 * A piece is the part of a file's content that one member has: a plain file named by the inode
 * number, made at the first write, with each byte at its offset in the whole.
 */
#pragma once

#include "hadafs/server/store/holds.h"

/* The stamp by which OPEN asks for a piece, not a hold. Those of files are odd. */
#define PIECE_STAMP 2

struct piece_status {
	uint64_t size;
	uint64_t blocks;
	struct timespec mtime;
};

void code_piece_status(struct codec codec, struct piece_status *status);

int pieces_start(struct store *store, bool is_new);

/* These give -ENOENT if it was never made. */
int piece_open(struct store *store, uint64_t file, bool makes, struct holder **piece);
int piece_measure(struct store *store, uint64_t file, struct piece_status *status);

/* Gives a new descriptor, with no more access than the flags of an OPEN ask for. */
int piece_descriptor(struct store *store, uint64_t file, uint32_t flags);

/* Serves a request on its token. */
int piece_serve(struct store *store, struct call *call);
void piece_close(struct holder *piece);

int piece_remove(struct store *store, uint64_t file);

/* Calls `visit` for every piece, for as long as that returns 0. */
int pieces_list(struct store *store, int (*visit)(void *context, uint64_t file), void *context);

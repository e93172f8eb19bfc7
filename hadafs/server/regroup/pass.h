/* One attempt at all that a member has to do in a phase. */
#pragma once

#include "hadafs/server/bridge/records.h"

struct pass {
	struct task task; /* its map stays the same */
	struct store *store;
	bool is_unfinished;
	struct wire delays;
	uint64_t turn_ends; /* until then, queries hold nothing up */
};

/* Gives new patience. Gives an error once the pass should end. */
int pass_go_on(struct pass *pass);

/* Leaves a file for a later pass. Unless `why` is NULL, the administrator is told. */
void pass_put_off(struct pass *pass, uint64_t file, const char *why);

/* Runs a plan that moves names or records, at a time when no query is under way. */
int pass_move(struct pass *pass, const struct plan *plan);

/* pieces.c, for PHASE_DATA */
int move_pieces(struct pass *pass);

/* names.c, for PHASE_NAMES */
int move_names(struct pass *pass);

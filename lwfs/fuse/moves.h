/*
 * Keeping each open at the server where it belongs. A thread moves live opens when a server drains
 * or returns, and opens again those that a server has lost, without waiting for the program's next
 * call.
 *
 * All opens of a file stay at one server, so that this node sees one copy of it and of its locks.
 * A lock can't be handed from one server to another, so a file stays for as long as it has any.
 */
#pragma once

#include "lwfs/fuse/opens.h"

enum moves_reason {
	MOVES_REGROUP = 1 << 0,	     /* routing_pick() may give other answers */
	MOVES_CHECK_TOKENS = 1 << 1, /* a server may have lost its opens */
};

int moves_start(struct mount *mount);

/* Has the thread look at every open, soon. It does not wait. */
void moves_review(struct mount *mount, enum moves_reason reason);

/* The caller of these holds the node's mutex. */

/* Takes note of a new open. */
void moves_admit(struct mount *mount, struct open *open);

/* Brings the open to where the file's locks are, or with none to where the file belongs. */
void moves_prepare_lock(struct caller *caller, struct open *open);

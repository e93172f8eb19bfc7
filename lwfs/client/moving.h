/* Moving an open from one live server to another, so that the program notices nothing. */
#pragma once

#include "lwfs/client/client.h"
#include "lwfs/client/unsynced.h"

/* How long an open that could not be moved is left alone. */
#define MOVE_RETRY_PAUSE NS_PER_SECOND

struct move {
	struct request reopen; /* the OPEN that finds the file again */
	uint64_t token;	       /* these two are replaced */
	uint64_t site;
	struct unsynced *unsynced;
	int late_error; /* comes back: the old server could not write out what it had accepted */
};

/*
 * The open has no lock, and nothing staged. It is opened at `server` first, so one that can't be
 * found there, as when it was deleted, stays where it is and this fails. The old server then
 * finishes the calls under way, syncs the file and closes it.
 */
int move_open(struct client *client, struct move *move, unsigned server, struct waiter *waiter);

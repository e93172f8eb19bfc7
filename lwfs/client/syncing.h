/*
 * The end of an fsync. A forwarder syncs only its own machine's memory, so the writes that an open
 * left at another before a failover must be synced there.
 */
#pragma once

#include "lwfs/client/client.h"
#include "lwfs/client/unsynced.h"

struct sync {
	struct request reopen; /* the OPEN that finds the file again */
	uint64_t site;	       /* where the FSYNC on the open's token has succeeded */
	uint64_t began;	       /* before that was sent, and after staged writes were settled */
	struct unsynced *unsynced;
};

/* Gives -EIO if writes are lost, or if their server stays away; see tender_await(). */
int sync_finish(struct client *client, const struct sync *sync, struct waiter *waiter);

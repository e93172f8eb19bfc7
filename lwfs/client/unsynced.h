/*
 * Where an open's writes have landed since they were last synced. If one of those servers turns up
 * in another boot, they may be lost. Threads and processes can share this; zeroed, it is empty.
 */
#pragma once

#include "lwfs/client/servers.h"

#define UNSYNCED_SITES 4

struct unsynced {
	_Atomic uint64_t sites[UNSYNCED_SITES];
};

/* A server has confirmed a write, or may do so unseen. */
void unsynced_note(struct unsynced *unsynced, uint64_t site);

bool unsynced_has(const struct unsynced *unsynced, uint64_t site);

/*
 * Comes before a sync at `site`, so that no write meanwhile is forgotten. If it returns true and
 * the sync then fails, or runs elsewhere, the caller notes the site again.
 */
bool unsynced_take(struct unsynced *unsynced, uint64_t site);

/*
 * Gives -EIO if writes may be lost. It forgets the other servers than that of `site` which are
 * back in the same boot: their kernels have the writes, and no sync of ours can reach those.
 */
int unsynced_check(struct unsynced *unsynced, const struct servers *servers, uint64_t site);

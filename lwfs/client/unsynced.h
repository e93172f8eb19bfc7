/*
 * Where an open's writes have landed since they were last synced. If one of those servers turns up
 * in another boot, they may be lost. Threads and processes can share this; zeroed, it is empty.
 */
#pragma once

#include "lwfs/client/servers.h"
#include "lwfs/protocol.h"

#define UNSYNCED_SITES 4

struct unsynced {
	_Atomic uint64_t sites[UNSYNCED_SITES];
	_Atomic uint64_t noted_at;
	bool is_needless; /* the server syncs each write */
};

/* A server has confirmed a write, or may do so unseen. */
void unsynced_note(struct unsynced *unsynced, uint64_t site);

bool unsynced_has(const struct unsynced *unsynced, uint64_t site);

/* Whether that server has had time to reboot since. A close must then hear from it. */
bool unsynced_is_old(const struct unsynced *unsynced, uint64_t site);

/* Forgets the site, and returns whether it had it. */
bool unsynced_take(struct unsynced *unsynced, uint64_t site);

/*
 * These come before and after each request on the open's token, and the second is given what the
 * first returned. A sync forgets its site beforehand, so that no write meanwhile is forgotten too.
 */
bool unsynced_before(struct unsynced *unsynced, const struct request *request);
void unsynced_after(struct unsynced *unsynced, const struct request *request, bool took, int error);

/*
 * Gives -EIO if writes may be lost. It forgets the other servers than that of `site` which are
 * back in the same boot: their kernels have the writes, and no sync of ours can reach those.
 */
int unsynced_check(struct unsynced *unsynced, const struct servers *servers, uint64_t site);

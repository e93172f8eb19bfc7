/*
 * Where an open's writes have landed since they were last synced. If one of those servers turns up
 * in another boot, they may be lost. Threads and processes can share this; zeroed, it is empty.
 */
#pragma once

#include "lwfs/protocol.h"
#include "lwfs/servers.h"

#define UNSYNCED_SITES 8

struct unsynced {
	struct landing {
		_Atomic uint64_t site;
		_Atomic uint64_t written_at; /* just after its last write was confirmed */
		_Atomic uint64_t synced_at;  /* when the last sync that succeeded there began */
	} landings[UNSYNCED_SITES];
	atomic_bool has_overflowed; /* which counts as a loss */
	bool is_needless;	    /* the server syncs each write */
};

/* A server has confirmed a write, or may do so unseen. */
void unsynced_note(struct unsynced *unsynced, uint64_t site);

/* Follows each request on the open's token that succeeded. */
void unsynced_note_request(struct unsynced *unsynced, const struct request *request);

/* A sync at `site` that began at that time has succeeded. */
void unsynced_clear(struct unsynced *unsynced, uint64_t site, uint64_t began);

/* For an fsync through one open of a file, which answers for the writes of the `other` too. */
void unsynced_take_over(struct unsynced *unsynced, const struct unsynced *other);

/* Afterwards, gives the `other` the syncs that were made. */
void unsynced_hand_back(const struct unsynced *unsynced, struct unsynced *other);

bool unsynced_has(const struct unsynced *unsynced, uint64_t site);

/* Whether that server has had time to reboot since. A close must then hear from it. */
bool unsynced_is_old(const struct unsynced *unsynced, uint64_t site);

/* A site that an fsync which began at that time has yet to sync, or 0. */
uint64_t unsynced_next(const struct unsynced *unsynced, uint64_t began);

/* Gives -EIO if one of the servers is known to have rebooted. `servers` may be NULL. */
int unsynced_check(const struct unsynced *unsynced, const struct servers *servers);

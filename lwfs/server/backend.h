/*
 * What lies behind the server loop. The loop has vetted each request, found the opens that its
 * tokens name, and dealt with retries and the order of staged writes. A back end only does the
 * work, on any number of threads at once.
 */
#pragma once

#include "core/setup/usage.h"
#include "lwfs/protocol.h"
#include "lwfs/server_set.h"

struct tenancy;

struct call {
	const struct request *request;
	struct reply *reply;
	const struct credential *credential; /* the opener's, if the request has a token */
	bool is_local;			     /* the reply can carry the payload's descriptor */
	bool is_administrator; /* the sender is the server's own user, squashed or not */

	/* The sender's, against which a back end counts descriptors beside opens. May be NULL. */
	struct usage *usage;

	/* If not NULL, a back end that waits must give up once tenancy_has_lapsed(). */
	struct tenancy *bound;
	bool is_unwatched; /* the client notices a restart only at its next call */

	/* The back end's own objects. OPEN and CREATE set `open`; the loop makes the token. */
	void *open;
	void *other_open;

	/*
	 * Bulk data, in either direction. For WRITE it is one piece, which the back end uses up as
	 * it writes; for other requests it is in memory, and `request->data` points to it.
	 */
	struct payload *payload;
};

struct backend {
	/* Called on each thread before its first run(), and on the starting one. May be NULL. */
	int (*start_thread)(struct backend *backend);

	/* Never sees KEEP, CLOSE or FENCE; sees WRITE_STAGED as WRITE. -ENOTOKEN ends the open. */
	int (*run)(struct backend *backend, struct call *call);

	/* Ends an open and its locks. No call is using it. */
	void (*close)(struct backend *backend, void *open);

	/*
	 * Precedes close() for an open whose session has ended, though its client may live. With
	 * `has_moved`, that has gone to another server, or this one stops. May be NULL.
	 */
	void (*abandon)(struct backend *backend, void *open, bool has_moved);

	/* Called a few times a second. May be NULL. */
	void (*tidy)(struct backend *backend);

	/* These two are of this server's own storage, for a back end that serves jobs. */
	struct vitals *vitals;
	int (*measure)(struct backend *backend, struct fs_stats *stats);

	/* Hears which servers of its kind should get no new content. May be NULL. */
	void (*avoid)(struct backend *backend, const struct server_set *ailing);
};

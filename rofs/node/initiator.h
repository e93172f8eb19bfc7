/* One session by libiscsi, with whichever server will have it. For one thread. */
#pragma once

#include <poll.h>
#include <stdatomic.h>

#include "rofs/node/cache.h"
#include "rofs/node/source.h"

struct iscsi_context;

struct initiator {
	const struct plan *plan;
	struct cache *cache; /* is told of what arrives */
	int stop;	     /* when this is readable, a login gives up */

	struct iscsi_context *iscsi; /* NULL between sessions */
	atomic_size_t server;	     /* of the session, or the one to try first */
	int answer;		     /* the status of a connect, login or logout */
	bool is_broken;
	unsigned in_flight;
	uint64_t heard; /* when the server last sent something, or began to owe it */
	atomic_uint_least64_t requests, bytes;
};

/* `host` as "ADDRESS:PORT". */
int portal_of(const struct host *host, struct host_label *portal, struct problem *problem);

/* Tries each server once. */
int initiator_connect(struct initiator *initiator, struct problem *problem);

/* Ends the session and all its reads. Without `politely`, the next server comes first next time. */
void initiator_disconnect(struct initiator *initiator, bool politely);

cache_fetcher initiator_fetch;

struct pollfd initiator_watch(const struct initiator *initiator);

/* Acts on what poll() found, if anything. False if the session has broken, or stalled. */
bool initiator_serve(struct initiator *initiator, short events);

/* A request while it runs: what request.c and writes.c share. */
#pragma once

#include <errno.h>

#include "lwfs/server/internal.h"
#include "lwfs/server/monitor/monitor.h"
#include "lwfs/server/stall.h"

struct exchange {
	struct server *server;
	struct link *link;
	struct session *session;
	struct request request;
	struct reply reply;
	struct call call;
	struct server_open *open;
	struct stall stall;
	int link_error;
	struct event event;
	bool was_parked; /* and its client awaits the reply, unless it has given up */
	bool is_unanswered;
};

static inline void exchange_count(struct exchange *exchange, enum direction direction,
				  uint64_t bytes)
{
	exchange->event.bytes[direction] += bytes;
	counter_add(&exchange->server->counters,
		    direction == READING ? COUNT_READ_BYTES : COUNT_WRITE_BYTES, bytes);
}

/* What its caller gave up on must not take effect minutes later. */
static inline int exchange_check_wanted(struct exchange *exchange)
{
	struct link *link = exchange->link;

	return exchange->was_parked && link->ops->has_ended(link) ? -ECONNRESET : 0;
}

/* The news that a client has hung up comes behind its data. */
static inline int exchange_receive_whole(struct exchange *exchange)
{
	struct link *link = exchange->link;

	return link->ops->receive_bulk(link, exchange->call.payload->memory,
				       exchange->request.data_length, stall_begin(&exchange->stall))
		       ?: exchange_check_wanted(exchange);
}

/* Hands `call` to the back end: the exchange's own, or one for a part of it. */
int exchange_run(struct exchange *exchange, struct call *call);

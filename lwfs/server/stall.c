#include "lwfs/server/stall.h"

#define STALL_LIMIT (30 * NS_PER_SECOND)

/* The same when no other worker is free, for a stranger, or a user who keeps stalling. */
#define HURRIED_STALL_LIMIT (10 * NS_PER_MS)

/* It is asked once the wait has lasted WAIT_PATIENCE. */
static bool worker_is_wanted(struct waiter *waiter)
{
	struct stall *stall = container_of(waiter, struct stall, waiter);

	if (stall->server->idle_workers)
		return stall->server->stopping;
	usage_note_stall(stall->connection->usage);
	return true;
}

struct waiter *stall_begin(struct stall *stall)
{
	const struct connection *connection = stall->connection;
	bool is_stranger = !connection->channel && !connection->is_peer;
	bool is_hurried = (is_stranger || usage_keeps_stalling(connection->usage)) &&
			  !stall->server->idle_workers;

	stall->waiter = waiter_for(is_hurried ? HURRIED_STALL_LIMIT : STALL_LIMIT);
	stall->waiter.interrupted = worker_is_wanted;
	return &stall->waiter;
}

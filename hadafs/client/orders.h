/* Giving orders to a bridge, as its user. */
#pragma once

#include "hadafs/client/bridge.h"
#include "hadafs/orders.h"

/* A short order. `answer` has the room for it, and then lies over it. Gives a negative errno. */
int order_ask(struct bridge *bridge, enum order order, struct wire given, struct wire *answer);

/* Takes one report, which may be trouble. Anything but 0 ends the stream, and is its result. */
typedef int report_taker(void *context, uint32_t kind, struct wire body);

/* A long order, to its end. Gives -EIO if the server is lost on the way. */
int order_stream(struct bridge *bridge, enum order order, struct wire given, report_taker *take,
		 void *context);

/* What has been written to `wire`, to be given with an order. */
static inline struct wire written(const struct wire *wire)
{
	return wire_over(wire->start, wire_used(wire));
}

/* Giving orders, as the user: to the nearest server, or to each one of a group. */
#pragma once

#include "hadafs/orders.h"
#include "hadash/site.h"

/* A short order. `answer` has the room for it, and then lies over it. Gives a negative errno. */
int order_ask(struct bridge *bridge, enum order order, struct wire given, struct wire *answer);

/* Takes one report, which may be trouble. Anything but 0 ends the stream, and is its result. */
typedef int report_taker(void *context, uint32_t kind, struct wire body);

/* A long order, to its end. Gives -EIO if the server is lost on the way. */
int order_stream(struct bridge *bridge, enum order order, struct wire given, report_taker *take,
		 void *context);

/* Prints a report of trouble. Its path, if any, goes after `prefix`. Returns EXIT_FAILURE. */
int trouble_print(const char *prefix, struct wire body);

/* What has been written to `wire`, to be given with an order. */
static inline struct wire written(const struct wire *wire)
{
	return wire_over(wire->start, wire_used(wire));
}

/* A session with each server of a group. */
struct crew {
	size_t count;
	struct hand {
		unsigned number; /* hadafsd-N */
		int error;	 /* of connecting, or else of the last crew_stream() */
		struct problem problem;
		bool is_connected;
		struct bridge bridge;
	} * hands;
};

/*
 * The site is connected. A server that is down only has its `error` set. Like the site's calls,
 * this says what went wrong and returns an exit status.
 */
int crew_open(struct crew *crew, struct site *site);
void crew_close(struct crew *crew);

/* Gives all the same long order at once. `take` runs for one report at a time. */
typedef int crew_taker(void *context, struct hand *hand, uint32_t kind, struct wire body);
void crew_stream(struct crew *crew, enum order order, struct wire given, crew_taker *take,
		 void *context);

/* Names each server that has an error, with its `consequence`. Returns an exit status. */
int crew_complain(const struct crew *crew, const char *consequence);

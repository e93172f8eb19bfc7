/* Giving orders, as the user: to each server of a group. */
#pragma once

#include "hadafs/client/orders.h"
#include "hadash/site.h"

/* Prints a report of trouble. Its path, if any, goes after `prefix`. Returns EXIT_FAILURE. */
int trouble_print(const char *prefix, struct wire body);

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

/*
 * Decides when each request may run. It may have to wait for a limit of its job or its user, for
 * the level of fair shares, or because its lane has most of the threads. Its connection is then
 * *parked*: no thread has it and nothing more is read from it, until the alarm hands it to one.
 *
 * A job that nothing restrains takes no lock here.
 */
#pragma once

#include <stdatomic.h>

#include "lwfs/rules.h"

/* Requests for content and all others wait apart, so that neither kind starves the other. */
enum lane {
	LANE_FREE, /* never waits: it gives something up, or is about no file */
	LANE_DATA,
	LANE_METADATA,
	LANES
};

/* A connection's way through the throttle. Starts zeroed. */
struct passage {
	struct flow *flow;

	/* Of the request at hand. */
	enum lane lane;
	bool is_admitted;
	bool is_loan;
	uint64_t bytes;	     /* that it is expected to move; a loan's quota */
	uint64_t had;	     /* the quota that a borrower was last given */
	uint64_t held_since; /* 0 if it never waited */
	bool is_paid;	     /* it has been charged as a request */

	/* For the server loop to set: the link whose end makes a parked request void, if any. */
	struct link *asker;
	uint64_t looked_at; /* for that end */
	bool was_dropped;

	/* For the server loop to set, if the request succeeded. */
	bool has_succeeded;
	uint64_t moved; /* bytes, or those that a borrower reports */

	const atomic_bool *is_abandoned; /* then it need not wait */
	struct passage *prev, *next;
};

/* What this server asks of a limit that holds for all servers together. */
struct claim {
	uint64_t key; /* of the rule */
	uint64_t limit;
	uint64_t rate; /* wanted, or in an answer granted; in thousandths of the limit's unit */
};

#define CLAIM_SCALE 1000
#define CLAIM_ALL UINT64_MAX

struct throttle;

/* Until it is granted another share, each of the `servers` has an equal one of every limit. */
int throttle_create(unsigned threads, unsigned servers, struct throttle **throttle);
void throttle_destroy(struct throttle *throttle);

/* Takes the limits and weights of `rules` in place of those that it has. */
int throttle_obey(struct throttle *throttle, const struct rules *rules);

/* Readable when throttle_next() should be called. */
int throttle_alarm(const struct throttle *throttle);

int throttle_join(struct throttle *throttle, struct passage *passage, const char *job, uint32_t uid,
		  const atomic_bool *is_abandoned);
void throttle_leave(struct throttle *throttle, struct passage *passage);

/*
 * Whether the request may run now. It may shorten a COPY. If not, the caller parks the passage as
 * the last thing that it does with the connection, and asks again when it comes back.
 */
bool throttle_admit(struct throttle *throttle, struct passage *passage, struct request *request);
void throttle_park(struct throttle *throttle, struct passage *passage);

/* Returns a parked passage whose turn has come, or NULL. */
struct passage *throttle_next(struct throttle *throttle);

/* Follows each frame that was not parked, whether or not it ran. */
void throttle_settle(struct throttle *throttle, struct passage *passage);

/* Called about every 100 ms, by one thread. Returns the claims on the limits that are in use. */
size_t throttle_review(struct throttle *throttle, struct claim claims[RULES_MAX]);
void throttle_grant(struct throttle *throttle, const struct claim *claims, size_t count);

/* How many requests have been parked so far. */
uint64_t throttle_delayed(const struct throttle *throttle);

/* What the two halves of the throttle share: admission.c for requests, and flows.c for upkeep. */
#pragma once

#include <stdatomic.h>
#include <uthash.h>

#include "lwfs/server/sharing/bucket.h"
#include "lwfs/server/sharing/level.h"
#include "lwfs/server/sharing/throttle.h"

/* For fair shares, a request is as much work as moving this many bytes. */
#define REQUEST_WORK (32 * KIB)

/* This server's part of a rule. It outlasts connections, and so do its debts. */
struct limit {
	uint64_t key;
	uint64_t value;
	struct bucket bucket;
	struct bucket upkeep; /* requests that pass beside it */
	double used;	      /* since the last review */
	double usual;	      /* a second, of late */
	bool was_awaited;
	uint64_t used_at;
	bool is_in_force;
	UT_hash_handle hh;
};

enum {
	OF_JOB,
	OF_USER,
	SUBJECTS
};

/* One job of one user. It lasts as long as it has a connection, so made-up names cost nothing. */
struct flow {
	struct subject id; /* with both parts */
	unsigned connections;
	UT_hash_handle hh;

	atomic_bool is_restrained;
	_Atomic uint64_t work, requests; /* in this period */
	atomic_uint running;
	bool was_present; /* it had a request here at a review in this period */

	struct limit *bandwidth[SUBJECTS], *ops[SUBJECTS];
	struct bucket share;
	uint64_t lent; /* quotas that are paid for, and not yet accounted for */
	struct contender record;
	struct passage *parked[LANES];
	enum lane favoured;
	struct flow *prev, *next; /* while any is parked */
};

struct throttle {
	int alarm;
	unsigned servers;
	unsigned lane_width; /* the most requests of one lane that run at once */
	atomic_uint running[LANES];
	atomic_bool is_crowded[LANES]; /* a request waits for room there */
	_Atomic uint64_t delayed;

	pthread_mutex_t mutex;
	struct rules rules;
	struct limit *limits;
	struct flow *flows;
	struct flow *waiting; /* in the order of their turns */
	uint64_t alarm_at;    /* 0 while it is not set */
	uint64_t swept_at;
	struct level level;
	uint64_t period_start;
	uint64_t reviewed_at;
};

static inline bool flow_has_parked(const struct flow *flow)
{
	return flow->parked[LANE_DATA] || flow->parked[LANE_METADATA];
}

/* Has the alarm ring by then. The caller holds the mutex. */
void throttle_wake(struct throttle *throttle, uint64_t when);

/*
 * A token bucket. A request may pass while the balance is not negative, and then takes its whole
 * cost, so that a large one is delayed rather than starved by small ones.
 */
#pragma once

#include "core/clock.h"
#include "core/util.h"

struct bucket {
	double rate;  /* tokens a second; 0 lets everything pass */
	double burst; /* the most that is saved up */
	double balance;
	uint64_t filled_at;
};

static inline double seconds_of(uint64_t ns)
{
	return (double)ns / NS_PER_SECOND;
}

static inline void bucket_fill(struct bucket *bucket, uint64_t now)
{
	double earned = seconds_of(now - bucket->filled_at) * bucket->rate;

	bucket->balance = min(bucket->balance + earned, bucket->burst);
	bucket->filled_at = now;
}

/* It saves up for `span` nanoseconds at most. A debt stays, unless the rate is 0. */
static inline void bucket_set(struct bucket *bucket, double rate, uint64_t span, uint64_t now)
{
	bucket_fill(bucket, now);
	bucket->rate = rate;
	bucket->burst = rate * seconds_of(span);
	if (rate == 0)
		bucket->balance = 0;
}

/* A negative cost is a refund. */
static inline void bucket_charge(struct bucket *bucket, double cost)
{
	if (bucket->rate > 0)
		bucket->balance -= cost;
}

/* Returns 0 if a request may pass, and else how long to wait before asking again. */
static inline uint64_t bucket_delay(struct bucket *bucket, uint64_t now)
{
	bucket_fill(bucket, now);
	if (bucket->balance >= 0)
		return 0;
	return 1 + (uint64_t)(min(-bucket->balance / bucket->rate, 1.0) * NS_PER_SECOND);
}

/* Running totals. Each core adds to its own cache line, and a reader sums them. */
#pragma once

#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>

enum counter {
	COUNT_REQUESTS,
	COUNT_READ_BYTES,
	COUNT_WRITE_BYTES,
};

#define COUNTER_SHARDS 64

struct counters {
	_Atomic uint64_t shards[COUNTER_SHARDS][16];
};

static inline void counter_add(struct counters *counters, enum counter kind, uint64_t amount)
{
	unsigned shard = (unsigned)sched_getcpu() % COUNTER_SHARDS;

	atomic_fetch_add_explicit(&counters->shards[shard][kind], amount, memory_order_relaxed);
}

static inline uint64_t counter_total(const struct counters *counters, enum counter kind)
{
	uint64_t total = 0;

	for (unsigned shard = 0; shard < COUNTER_SHARDS; shard++)
		total += atomic_load_explicit(&counters->shards[shard][kind], memory_order_relaxed);
	return total;
}

#include "lwfs/record/meter.h"

#define METER_WORDS (sizeof(struct meter) / sizeof(uint64_t))

const char *const kind_names[KINDS] = {
	"read",	 "write",  "sync",   "other", "stat",	"open", "create",
	"close", "remove", "rename", "list",  "change", "lock",
};
const char *const class_names[CLASSES] = {"read", "write", "sync", "metadata"};
const char *const direction_names[DIRECTIONS] = {"read", "write"};

void meter_drain(struct meter *live, struct meter *taken)
{
	uint64_t *from = (uint64_t *)live, *to = (uint64_t *)taken;

	for (size_t i = 0; i < METER_WORDS; i++)
		to[i] = __atomic_load_n(&from[i], __ATOMIC_SEQ_CST)
				? __atomic_exchange_n(&from[i], 0, __ATOMIC_SEQ_CST)
				: 0;
}

void meter_add(struct meter *meter, const struct meter *other)
{
	for (size_t i = 0; i < METER_WORDS; i++)
		((uint64_t *)meter)[i] += ((const uint64_t *)other)[i];
}

uint64_t sum_of(const uint64_t *counts, size_t count)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < count; i++)
		sum += counts[i];
	return sum;
}

uint64_t times_quantile(const struct times *times, double share)
{
	double wanted = share * (double)times_count(times);
	uint64_t seen = 0;

	for (unsigned bucket = 0; bucket < TIME_BUCKETS; bucket++) {
		seen += times->buckets[bucket];
		if (seen && (double)seen >= wanted)
			return time_bucket_limit(bucket);
	}
	return 0;
}

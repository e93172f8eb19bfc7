/* What a server has done for someone. It is all counts, so meters are summed word by word. */
#pragma once

#include "lwfs/usage.h"

/* The numbers of both are part of job records. */
enum request_kind {
	KIND_READ,
	KIND_WRITE,
	KIND_SYNC,
	KIND_OTHER, /* what clients and hadash need for themselves */
	KIND_STAT,  /* from here on, metadata */
	KIND_OPEN,
	KIND_CREATE,
	KIND_CLOSE,
	KIND_REMOVE,
	KIND_RENAME,
	KIND_LIST,
	KIND_CHANGE,
	KIND_LOCK,
	KINDS
};

/* Requests whose times are kept together. */
enum request_class {
	CLASS_READ,
	CLASS_WRITE,
	CLASS_SYNC,
	CLASS_METADATA,
	CLASSES
};

extern const char *const kind_names[KINDS];
extern const char *const class_names[CLASSES];
extern const char *const direction_names[DIRECTIONS];

#define TIME_BUCKETS 22

/* The longest time in a bucket: 4 µs, 8 µs and so on. The last has none. */
static inline uint64_t time_bucket_limit(unsigned bucket)
{
	return 4 * NS_PER_US << bucket;
}

static inline unsigned time_bucket_of(uint64_t ns)
{
	uint64_t units = ns ? (ns - 1) / time_bucket_limit(0) : 0;

	return units ? min(64U - (unsigned)__builtin_clzll(units), TIME_BUCKETS - 1U) : 0;
}

struct times {
	uint64_t total_ns;
	uint64_t buckets[TIME_BUCKETS];
};

struct meter {
	uint64_t bytes[DIRECTIONS];
	uint64_t lent_bytes[DIRECTIONS]; /* of those, moved by a borrowed descriptor */
	uint64_t failures;
	uint64_t requests[KINDS];
	uint64_t sizes[DIRECTIONS][SIZE_CLASSES];
	uint64_t sized_bytes[DIRECTIONS]; /* of the requests in `sizes` */
	struct times wait[CLASSES];	  /* before a request started */
	struct times service[CLASSES];	  /* from then until its reply was ready */
};

/* Other threads may add to the same word, and may drain its meter. */
static inline void meter_count(uint64_t *word, uint64_t amount)
{
	if (amount)
		__atomic_fetch_add(word, amount, __ATOMIC_SEQ_CST);
}

void meter_drain(struct meter *live, struct meter *taken);
void meter_add(struct meter *meter, const struct meter *other);

uint64_t sum_of(const uint64_t *counts, size_t count);

static inline uint64_t meter_metadata_ops(const struct meter *meter)
{
	return sum_of(meter->requests + KIND_STAT, KINDS - KIND_STAT);
}

static inline uint64_t times_count(const struct times *times)
{
	return sum_of(times->buckets, TIME_BUCKETS);
}

/* The limit of the bucket in which that share of the times is reached; 0 if there are none. */
uint64_t times_quantile(const struct times *times, double share);

/*
 * Traffic over a job's whole life, in a fixed number of slots. When it outgrows them, the step
 * doubles. Slots start at multiples of the step since the epoch, so all servers' line up.
 */
#pragma once

#include <stdint.h>

#define TIMELINE_SLOTS 160
#define TIMELINE_FIRST_STEP 250 /* milliseconds, as all times here */
#define TIMELINE_TIME_MAX (UINT64_C(1) << 48)

enum series {
	SERIES_READ,
	SERIES_WRITE,
	SERIES_METADATA,
	SERIES_COUNT
};

/* It starts zeroed. */
struct timeline {
	uint64_t step;
	uint64_t start;
	unsigned count; /* of slots in use */
	uint64_t slots[TIMELINE_SLOTS][SERIES_COUNT];
};

void timeline_add(struct timeline *timeline, uint64_t time, const uint64_t amounts[SERIES_COUNT]);
void timeline_merge(struct timeline *timeline, const struct timeline *other);

/* Doubles the step. */
void timeline_coarsen(struct timeline *timeline);

static inline uint64_t timeline_end(const struct timeline *timeline)
{
	return timeline->start + timeline->count * timeline->step;
}

/* The most bytes a second, read and written, in any slot. */
uint64_t timeline_peak(const struct timeline *timeline);

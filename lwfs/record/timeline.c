#include "lwfs/record/timeline.h"

#include <string.h>

#include "core/util.h"

/* The new slots must cover the old. */
static void lay_out(struct timeline *timeline, uint64_t start, uint64_t step)
{
	struct timeline old = *timeline;

	*timeline = (struct timeline){.start = start, .step = step};
	for (unsigned i = 0; i < old.count; i++) {
		unsigned slot = (unsigned)((old.start + i * old.step - start) / step);

		for (unsigned series = 0; series < SERIES_COUNT; series++)
			timeline->slots[slot][series] += old.slots[i][series];
		timeline->count = slot + 1;
	}
}

static void cover(struct timeline *timeline, uint64_t time, uint64_t least_step)
{
	uint64_t first = timeline->count ? min(timeline->start, time) : time;
	uint64_t last = timeline->count ? max(timeline_end(timeline) - 1, time) : time;
	uint64_t step = max(timeline->step, least_step);

	while (last / step - first / step >= TIMELINE_SLOTS)
		step *= 2;
	if (step != timeline->step || first / step * step != timeline->start)
		lay_out(timeline, first / step * step, step);
}

static void add_at(struct timeline *timeline, uint64_t time, uint64_t least_step,
		   const uint64_t amounts[SERIES_COUNT])
{
	cover(timeline, time, least_step);

	unsigned slot = (unsigned)((time - timeline->start) / timeline->step);

	for (unsigned series = 0; series < SERIES_COUNT; series++)
		timeline->slots[slot][series] += amounts[series];
	timeline->count = max(timeline->count, slot + 1);
}

void timeline_add(struct timeline *timeline, uint64_t time, const uint64_t amounts[SERIES_COUNT])
{
	add_at(timeline, time, TIMELINE_FIRST_STEP, amounts);
}

void timeline_merge(struct timeline *timeline, const struct timeline *other)
{
	for (unsigned i = 0; i < other->count; i++)
		add_at(timeline, other->start + i * other->step, other->step, other->slots[i]);
}

void timeline_coarsen(struct timeline *timeline)
{
	if (timeline->count)
		cover(timeline, timeline->start, 2 * timeline->step);
}

uint64_t timeline_peak(const struct timeline *timeline)
{
	uint64_t most = 0;

	for (unsigned i = 0; i < timeline->count; i++)
		most = max(most,
			   timeline->slots[i][SERIES_READ] + timeline->slots[i][SERIES_WRITE]);
	return most ? most * 1000 / timeline->step : 0;
}

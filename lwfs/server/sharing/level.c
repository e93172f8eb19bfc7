#include "lwfs/server/sharing/level.h"

#include <math.h>

#include "core/util.h"

#define STEP_DOWN 0.75
#define STEP_UP 1.15
#define NEARLY 0.94

/* A gain of those behind counts so many times as much as the same loss, by ratio, of the others. */
#define SYMPATHY 2.5
#define NOISE 0.05

/* No job is held below this much of its share of what the server did with no level. */
#define GUARANTEE 0.6

/* Each failed trial doubles the rest, so that experiments soon cost under 1%. */
#define DOUBLINGS_WHILE_FREE 5U
#define DOUBLINGS_WHILE_HOLDING 2U

struct camp {
	double weight, rate, before;
};

static void enlist(struct camp *camp, const struct contender *job)
{
	camp->weight += job->weight;
	camp->rate += job->rate;
	camp->before += job->before;
}

static double growth(const struct camp *camp)
{
	return camp->before > 0 ? log(camp->rate / camp->before) : 0;
}

static bool trial_paid(const struct level *level, const struct contender *jobs, size_t count)
{
	struct camp ahead = {0}, behind = {0};

	/* Who is ahead shows under the higher of the two levels. */
	for (const struct contender *job = jobs; job < jobs + count; job++) {
		bool is_ahead = level->tries_higher ? job->rate / job->weight > level->former
						    : job->before / job->weight > level->height;

		if (job->before > 0 && (is_ahead || !job->is_limited))
			enlist(is_ahead ? &ahead : &behind, job);
	}

	double sympathy = SYMPATHY * min(behind.weight, ahead.weight);

	return sympathy * growth(&behind) + ahead.weight * growth(&ahead) > NOISE * ahead.weight;
}

/* Returns 0 if there is no point in going lower. */
static double next_lower(const struct level *level, const struct contender *jobs, size_t count)
{
	const struct contender *first = jobs, *last = NULL;
	double weights = 0;

	for (const struct contender *job = jobs; job < jobs + count; job++) {
		if (job->rate / job->weight > first->rate / first->weight)
			first = job;
		if (!job->is_limited &&
		    (!last || job->rate / job->weight < last->rate / last->weight))
			last = job;
		weights += job->weight;
	}
	/* A job that has only just started has not yet shown its rate. */
	if (!last || first->before == 0)
		return 0;

	double top = first->rate / first->weight;
	double even = (first->rate + last->rate) / (first->weight + last->weight);
	double lower = max(max(STEP_DOWN * top, even), GUARANTEE * level->free_total / weights);

	return lower < NEARLY * top ? lower : 0;
}

static void fail_trial(struct level *level)
{
	level->failures++;
	level->tries_higher = !level->tries_higher;
	level->rest = 1U << min(level->failures - 1,
				level->height > 0 ? DOUBLINGS_WHILE_HOLDING : DOUBLINGS_WHILE_FREE);
}

static void start_trial(struct level *level, const struct contender *jobs, size_t count)
{
	level->tries_higher &= level->height > 0;

	double height =
		level->tries_higher ? level->height * STEP_UP : next_lower(level, jobs, count);

	if (height > 0) {
		level->former = level->height;
		level->height = height;
		level->is_on_trial = true;
	} else if (level->height > 0) {
		fail_trial(level);
	}
}

void level_review(struct level *level, const struct contender *jobs, size_t count)
{
	bool binds = false;
	double total = 0;

	if (count < 2) {
		*level = (struct level){0};
		return;
	}
	for (size_t i = 0; i < count; i++) {
		binds |= jobs[i].was_held;
		total += jobs[i].rate;
	}
	if (level->is_on_trial) {
		level->is_on_trial = false;
		if (!trial_paid(level, jobs, count)) {
			level->height = level->former;
			fail_trial(level);
			return;
		}
		level->failures = 0;
	}
	if (!binds) {
		level->height = 0;
		level->free_total = total;
	}
	if (level->rest)
		level->rest--;
	if (!level->rest)
		start_trial(level, jobs, count);
}

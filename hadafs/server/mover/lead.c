/* A task from its start to its end: one run, or for a detached one as many as it takes. */
#include <inttypes.h>

#include "core/random.h"
#include "core/setup/log.h"
#include "hadafs/server/mover/run.h"

/* A drain looks this often, and spends at most a fifth of its time on looks that find nothing. */
#define DRAIN_PAUSE (100 * NS_PER_MS)
#define DRAIN_REST_FACTOR 4
#define DRAIN_RETRY (2 * NS_PER_SECOND)

/* Nothing tells a drain that a copy has gone, so now and then it looks at every file. */
#define REVIEW_PAUSE (60 * NS_PER_SECOND)
#define REVIEW_REST_FACTOR 50

/* Seconds by which the members' clocks may differ. */
#define CLOCK_SLACK 5

#define PUZZLES_MAX 5

struct lead {
	struct stage *stage;
	struct memory memory;
	struct roll roll; /* from before the last run */
	uint64_t review_due;
	bool has_begun;
	bool was_disturbed; /* the last run failed, and a server was away meanwhile */
	bool was_idle;
	unsigned puzzles; /* runs in a row that failed, though all servers seem to have stayed */
};

static void set_state(struct stage *stage, enum task_state state)
{
	LOCKED(&stage->mover->mutex);
	stage->tally.state = state;
}

static void rest(struct stage *stage, uint64_t ns)
{
	uint64_t until = clock_now() + ns;

	LOCKED(&stage->mover->mutex);
	while (!stage_must_end(stage) && mover_wait(stage->mover, until))
		;
}

/* Waits for earlier tasks that do the same, and ends what a crashed one has left at work. */
static bool await_turn(struct lead *lead)
{
	struct stage *stage = lead->stage;
	struct request evict = {.flags = MOVE_EVICT, .offset = stage->key};

	for (; !stage_must_end(stage); rest(stage, WAIT_TICK / 2)) {
		lead->roll = roll_call(stage->mover, stage->key, stage->began);

		bool is_due = lead->roll.all.first >= stage->began &&
			      !(lead->roll.absent && stage_has(stage, STAGING_DETACH)) &&
			      mover_ask_all(stage->mover, evict) != -EINPROGRESS;

		set_state(stage, is_due ? TASK_RUNNING : TASK_WAITING);
		if (is_due)
			return true;
	}
	return false;
}

static void reset_tally(struct stage *stage)
{
	struct tally *tally = &stage->tally;

	LOCKED(&stage->mover->mutex);
	tally->files = tally->files_done = tally->bytes = tally->bytes_done = 0;
	if (stage->staging.kind != STAGING_DRAIN)
		tally->failures = 0;
}

static void take_outcome(struct lead *lead, struct run *run)
{
	struct stage *stage = lead->stage;
	struct tally *tally = &stage->tally;

	LOCKED(&stage->mover->mutex);
	lead->has_begun |= tally->phase != WALK_STARTING;
	if (lead->was_disturbed)
		return;
	if (stage->staging.kind == STAGING_DRAIN && run->failures && !tally->failures)
		log_warning("task %0*" PRIx64 " can't drain all of %s; 'hadash wait' tells why",
			    TASK_ID_DIGITS, tally->id, tally->source);
	tally->failures = run->failures;
	tally->open_files = run->next_memory.open_count;
	tally->rounds += !stage_must_end(stage);
	if (stage_has(stage, STAGING_DETACH)) {
		buffer_free(&stage->notes);
		stage->notes = run->notes;
		run->notes = (struct buffer){0};
	}
	pthread_cond_broadcast(&stage->mover->changed);
}

static void remember(struct lead *lead, struct run *run, time_t start)
{
	struct memory old = lead->memory;

	lead->memory = run->next_memory;
	lead->memory.since = run->failures ? 0 : start - CLOCK_SLACK;
	run->next_memory = old;
	if (lead->memory.open_count)
		qsort(lead->memory.open, lead->memory.open_count, sizeof(uint64_t),
		      compare_numbers);
}

static void run_once(struct lead *lead)
{
	struct stage *stage = lead->stage;
	struct run run = {stage, &stage->staging, random_id(), .memory = &lead->memory};
	uint64_t copied = stage->tally.files_copied;
	uint64_t began = clock_now();
	time_t start = time(NULL);

	if (atomic_exchange(&stage->is_awaited, false) || began >= lead->review_due)
		lead->memory.since = 0;
	reset_tally(stage);
	run_work(&run);
	if (!lead->memory.since)
		lead->review_due =
			clock_now() +
			(stage->tally.files_copied == copied
				 ? max(REVIEW_REST_FACTOR * (clock_now() - began), REVIEW_PAUSE)
				 : REVIEW_PAUSE);

	struct roll roll = run.failures ? roll_call(stage->mover, stage->key, 0) : lead->roll;
	struct problem absence;

	lead->was_idle = stage->tally.files_copied == copied;
	lead->puzzles = roll.absent || roll.all.boot != lead->roll.all.boot ? 0 : lead->puzzles + 1;
	lead->was_disturbed =
		stage_has(stage, STAGING_DETACH) && run.failures &&
		(!lead->puzzles || (run.lost_a_server && lead->puzzles <= PUZZLES_MAX));
	if (!run.failures)
		lead->puzzles = 0;
	if (run.failures && roll.absent) {
		problem_set(&absence, 0, "hadafsd-%u is down%s; see 'spillway status'",
			    roll.first_absent, roll.absent > 1 ? ", and others too" : "");
		run_complain(&run, stage->staging.kind != STAGING_IN, "", "", absence.text);
	}
	take_outcome(lead, &run);
	if (stage->staging.kind == STAGING_DRAIN)
		remember(lead, &run, start);
	run_free(&run);
}

/* Returns once a run might find something new. */
static void await_change(struct lead *lead, uint64_t run_time)
{
	struct stage *stage = lead->stage;
	uint64_t pause =
		lead->was_idle ? max(DRAIN_REST_FACTOR * run_time, DRAIN_PAUSE) : DRAIN_PAUSE;

	rest(stage, stage->tally.failures ? max(pause, DRAIN_RETRY) : pause);
	while (!stage_must_end(stage) && lead->memory.since && !lead->memory.open_count) {
		struct roll roll = roll_call(stage->mover, stage->key, 0);

		if (roll.all.boot != lead->roll.all.boot ||
		    roll.all.changes != lead->roll.all.changes || stage->is_awaited ||
		    clock_now() >= lead->review_due)
			return;
		pthread_mutex_lock(&stage->mover->mutex);
		stage->tally.rounds++;
		pthread_cond_broadcast(&stage->mover->changed);
		pthread_mutex_unlock(&stage->mover->mutex);
		rest(stage, 2 * DRAIN_PAUSE);
	}
}

/* A drain goes on whatever fails, unless its paths were wrong from the start. */
static bool run_to_the_end(struct lead *lead)
{
	struct stage *stage = lead->stage;

	while (await_turn(lead)) {
		uint64_t start = clock_now();

		run_once(lead);
		if (stage_must_end(stage))
			break;
		if (lead->was_disturbed)
			rest(stage, WAIT_TICK);
		else if (stage->staging.kind == STAGING_DRAIN && lead->has_begun)
			await_change(lead, clock_now() - start);
		else
			return true;
	}
	return false;
}

/* Its end is on disk before anyone hears of it, and then another thread may free it. */
static void end(struct stage *stage, enum task_state state)
{
	struct tally last = stage->tally;

	last.state = state;
	last.ended = (uint64_t)time(NULL);

	int error = become_server(stage->mover) ?: journal_write(stage, &last);

	if (error)
		log_error("can't record the end of task %0*" PRIx64 ": %s", TASK_ID_DIGITS, last.id,
			  strerror(-error));

	LOCKED(&stage->mover->mutex);
	stage->tally = last;
}

void *stage_lead(void *argument)
{
	struct stage *stage = argument;
	struct mover *mover = stage->mover;
	struct lead lead = {.stage = stage, .has_begun = stage->is_resumed};

	if (run_to_the_end(&lead))
		end(stage, stage->tally.failures ? TASK_FAILED : TASK_DONE);
	else if (stage->is_cancelled)
		end(stage, TASK_CANCELLED);
	free(lead.memory.open);
	mover_thread_ends(mover);
	return NULL;
}

#include "hadafs/server/mesh/upkeep.h"

#include <errno.h>
#include <utlist.h>

#include "core/setup/log.h"
#include "hadafs/server/mesh/transactions.h"
#include "hadafs/server/store/pieces.h"
#include "hadafs/server/store/pins.h"

#define SWEEP_PERIOD (3600 * NS_PER_SECOND)
#define SWEEP_RETRY NS_PER_SECOND
#define SWEEP_BATCH 1024

/* Each has a thread, so that a long one delays no other. It returns when it is next due. */
typedef uint64_t chore(struct group *group);

struct chore_thread {
	struct group *group;
	chore *run;
	pthread_t thread;
};

struct upkeep {
	pthread_mutex_t mutex;
	pthread_cond_t stopped;
	size_t count;
	struct chore_thread threads[];
};

static uint64_t keep_in_touch(struct group *group)
{
	struct fs_stats stats;

	transactions_tidy(group);
	group_keep_alive(group);
	store_measure(&group->store, &stats); /* others may be filling the disk */
	pins_lapse(&group->store);
	return UPKEEP_PERIOD;
}

static void publish(struct group *group)
{
	uint64_t file, marks;

	while (!group->stopping && holds_next_unpublished(&group->store, &file, &marks)) {
		struct summary summary;
		int error = store_get_summary(&group->store, file, &summary)
				    ?: group_measure(group, &summary, NULL);

		holds_publish(&group->store, file, marks, error ? NULL : &summary);
	}
}

static bool has_piece_on(const struct summary *summary, unsigned member)
{
	for (uint32_t i = 0; i < summary->stripe_count; i++)
		if (summary->stripes[i] == member)
			return true;
	return false;
}

/* On failure it sets `due` for those that had a piece there. */
static void remove_pieces_on(struct group *group, unsigned member, struct doomed *all)
{
	struct doomed *doomed;
	size_t count;

	DL_COUNT(all, doomed, count);

	AUTO_FREE uint64_t *room = must_realloc(NULL, count * sizeof(*room));
	struct wire files = wire_over(room, count * sizeof(*room));
	struct request request = question(ASK_REMOVE_PIECES, 0);
	struct patience patience = patience_of(group);
	struct reply reply = {0};

	DL_FOREACH(all, doomed)
		if (has_piece_on(&doomed->summary, member))
			wire_put64(&files, doomed->summary.attr.id.ino);
	request.length = 0;
	request.data = room;
	request.data_length = (uint32_t)wire_used(&files);

	/* Large files take long to remove, so this has patience with a member that is there. */
	bool is_there = group->members[member].away_until < clock_now() &&
			!group->members[member].last_outcome;

	if (!request.data_length ||
	    member_call(group, member, &request, &reply, is_there ? &patience : NULL) == 0)
		return;
	DL_FOREACH(all, doomed)
		doomed->due |= has_piece_on(&doomed->summary, member);
}

static uint64_t publish_and_reap(struct group *group)
{
	publish(group);

	struct doomed *all = doomed_take(&group->store), *doomed, *next;

	if (!all)
		return UPKEEP_PERIOD;
	crash_point("reaping");
	DL_FOREACH(all, doomed)
		doomed->due = 0;
	for (unsigned member = 0; member < group->count; member++)
		remove_pieces_on(group, member, all);
	DL_FOREACH_SAFE(all, doomed, next)
		doomed_finish(&group->store, doomed, !doomed->due);
	return UPKEEP_PERIOD / 10;
}

struct sweep {
	struct group *group;
	size_t count, removed;
	uint64_t files[SWEEP_BATCH]; /* little-endian */
};

/* A record is made before any of its pieces, so a piece that no member has one for is garbage. */
static int sweep_batch(struct sweep *sweep)
{
	struct request request = question(ASK_KNOWN, 0);

	request.length = sweep->count;
	request.data = sweep->files;
	request.data_length = (uint32_t)(sweep->count * sizeof(*sweep->files));

	AUTO_FREE struct survey *known = survey(sweep->group, NULL, 0, &request, NULL);
	int error = sweep->group->stopping ? -EINTR : survey_error(known);

	for (size_t i = 0; !error && i < sweep->count; i++) {
		bool is_garbage = true;

		for (size_t member = 0; member < known->count; member++) {
			const uint8_t *is_known = wire_take(&known->answers[member].wire, 1);

			is_garbage &= is_known && !*is_known;
		}
		if (is_garbage)
			error = piece_remove(&sweep->group->store, le64toh(sweep->files[i]));
		sweep->removed += is_garbage;
	}
	sweep->count = 0;
	return error;
}

static int sweep_one(void *context, uint64_t file)
{
	struct sweep *sweep = context;

	sweep->files[sweep->count++] = htole64(file);
	return sweep->count == SWEEP_BATCH ? sweep_batch(sweep) : 0;
}

/* A home that lost power may have forgotten new files whose pieces are here. */
static uint64_t sweep_pieces(struct group *group)
{
	struct sweep sweep = {.group = group};
	int error = pieces_list(&group->store, sweep_one, &sweep);

	if (!error && sweep.count)
		error = sweep_batch(&sweep);
	if (sweep.removed)
		log_info("removed the data of %zu files that no longer exist", sweep.removed);
	if (error)
		return SWEEP_RETRY;
	store_forget_removed(&group->store);
	return SWEEP_PERIOD;
}

static void rest(struct group *group, uint64_t ns)
{
	struct timespec until = clock_timespec(clock_now() + ns);

	LOCKED(&group->upkeep->mutex);
	if (!group->stopping)
		pthread_cond_clockwait(&group->upkeep->stopped, held_mutex, CLOCK_MONOTONIC,
				       &until);
}

static void *repeat(void *argument)
{
	struct chore_thread *self = argument;

	while (!self->group->stopping)
		rest(self->group, self->run(self->group));
	return NULL;
}

int upkeep_start(struct group *group)
{
	static chore *const chores[] = {keep_in_touch, publish_and_reap, sweep_pieces};
	struct upkeep *upkeep = group->upkeep = must_realloc(
		NULL, sizeof(*upkeep) + ARRAY_SIZE(chores) * sizeof(struct chore_thread));

	*upkeep = (struct upkeep){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0};
	for (; upkeep->count < ARRAY_SIZE(chores); upkeep->count++) {
		struct chore_thread *each = &upkeep->threads[upkeep->count];

		*each = (struct chore_thread){.group = group, .run = chores[upkeep->count]};

		int error = pthread_create(&each->thread, NULL, repeat, each);

		if (error)
			return -error;
	}
	return 0;
}

void upkeep_stop(struct group *group)
{
	struct upkeep *upkeep = group->upkeep;

	if (!upkeep)
		return;
	pthread_mutex_lock(&upkeep->mutex);
	pthread_cond_broadcast(&upkeep->stopped);
	pthread_mutex_unlock(&upkeep->mutex);
	for (size_t i = 0; i < upkeep->count; i++)
		pthread_join(upkeep->threads[i].thread, NULL);
	free(upkeep);
}

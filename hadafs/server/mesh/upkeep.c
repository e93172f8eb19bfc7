#include "hadafs/server/mesh/upkeep.h"

#include <errno.h>
#include <utlist.h>

#include "core/setup/log.h"
#include "hadafs/server/mesh/gossip.h"
#include "hadafs/server/mesh/handles.h"
#include "hadafs/server/mesh/roll.h"
#include "hadafs/server/mesh/survey.h"
#include "hadafs/server/mesh/transactions.h"
#include "hadafs/server/regroup/regroup.h"
#include "hadafs/server/store/doomed.h"
#include "hadafs/server/store/membership.h"
#include "hadafs/server/store/pieces.h"
#include "hadafs/server/store/pins.h"

#define SWEEP_PERIOD (3600 * NS_PER_SECOND)
#define SWEEP_RETRY NS_PER_SECOND
#define SWEEP_BATCH 1024

struct chore_thread {
	struct group *group;
	chore *run;
	pthread_t thread;
};

struct upkeep {
	pthread_mutex_t mutex;
	pthread_cond_t woken;
	size_t count;
	struct chore_thread threads[];
};

static uint64_t keep_in_touch(struct group *group)
{
	struct fs_stats stats;

	transactions_tidy(group);
	group_keep_alive(group);
	holds_stop_expecting(&group->store, clock_now());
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
		if (error == -ENOTCONN)
			holds_call_roll(&group->store);
	}
}

/* On failure it sets `due` for those that had a piece there. */
static void remove_pieces_on(struct group *group, unsigned member, struct doomed *all)
{
	struct doomed *doomed;
	size_t count;

	DL_COUNT(all, doomed, count);

	size_t size = min(count * STRIPES_MAX * 12, IO_MAX);
	AUTO_FREE void *room = must_realloc(NULL, size);
	struct wire files = wire_over(room, size);
	struct request request = question(ASK_REMOVE_PIECES, 0);
	struct patience patience = patience_of(group);
	struct reply reply = {0};

	DL_FOREACH(all, doomed) {
		for (uint32_t i = 0; i < doomed->summary.stripe_count; i++) {
			if (doomed->summary.stripes[i] != member)
				continue;
			wire_put64(&files, doomed->summary.attr.id.ino);
			wire_put32(&files, piece_of(&doomed->summary, i).part);
		}
		doomed->due |= files.failed;
	}
	request.length = 0;
	request.data = room;
	request.data_length = (uint32_t)(wire_used(&files) / 12 * 12);

	/* Large files take long to remove, so this has patience with a member that is there. */
	bool is_there = group->members[member].away_until < clock_now() &&
			!group->members[member].last_outcome;

	if (!request.data_length ||
	    member_call(group, member, &request, &reply, is_there ? &patience : NULL) == 0)
		return;
	DL_FOREACH(all, doomed)
		doomed->due |= summary_has_stripe_on(&doomed->summary, member);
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
		if (map_has(group_map(group), member))
			remove_pieces_on(group, member, all);
	DL_FOREACH_SAFE(all, doomed, next)
		doomed_finish(&group->store, doomed, !doomed->due);
	return UPKEEP_PERIOD / 10;
}

struct sweep {
	struct group *group;
	const struct map *map;
	size_t count, removed;
	uint32_t parts[SWEEP_BATCH];
	uint64_t files[SWEEP_BATCH]; /* little-endian */
};

/* A record is made before any of its pieces, so a piece that no member has one for is garbage. */
static int sweep_batch(struct sweep *sweep)
{
	struct request request = question(ASK_KNOWN, 0);

	request.length = sweep->count;
	request.data = sweep->files;
	request.data_length = (uint32_t)(sweep->count * sizeof(*sweep->files));

	AUTO_FREE struct survey *known = survey_map(sweep->group, sweep->map, request, NULL);
	int error = sweep->group->stopping ? -EINTR : survey_error(known);

	for (size_t i = 0; !error && i < sweep->count; i++) {
		bool is_garbage = true;

		for (size_t member = 0; member < known->count; member++) {
			const uint8_t *is_known = wire_take(&known->answers[member].wire, 1);

			is_garbage &= is_known && !*is_known;
		}
		if (is_garbage)
			error = piece_remove(
				&sweep->group->store,
				(struct piece_id){le64toh(sweep->files[i]), sweep->parts[i]});
		sweep->removed += is_garbage;
	}
	sweep->count = 0;
	return error;
}

static int sweep_one(void *context, struct piece_id piece)
{
	struct sweep *sweep = context;

	sweep->parts[sweep->count] = piece.part;
	sweep->files[sweep->count++] = htole64(piece.file);
	return sweep->count == SWEEP_BATCH ? sweep_batch(sweep) : 0;
}

/* A home that lost power may have forgotten new files whose pieces are here. */
static uint64_t sweep_pieces(struct group *group)
{
	struct sweep sweep = {.group = group, .map = group_map(group)};

	/* A record on its way between two members could be missed at both. */
	if (sweep.map->phase || !map_has_store(sweep.map, group->self, group->store.id))
		return SWEEP_PERIOD;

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

static void rest(struct group *group, const struct map *seen, uint64_t ns)
{
	struct timespec until = clock_timespec(clock_now() + ns);

	LOCKED(&group->upkeep->mutex);
	if (!group->stopping && group_map(group) == seen)
		pthread_cond_clockwait(&group->upkeep->woken, held_mutex, CLOCK_MONOTONIC, &until);
}

static void *repeat(void *argument)
{
	struct chore_thread *self = argument;

	while (!self->group->stopping) {
		const struct map *seen = group_map(self->group);

		rest(self->group, seen, self->run(self->group));
	}
	return NULL;
}

int upkeep_start(struct group *group, chore *extra)
{
	chore *const chores[] = {keep_in_touch, publish_and_reap, sweep_pieces, gossip_run,
				 regroup_run,	roll_take,	  extra};
	struct upkeep *upkeep = must_realloc(
		NULL, sizeof(*upkeep) + ARRAY_SIZE(chores) * sizeof(struct chore_thread));

	*upkeep = (struct upkeep){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0};
	group->upkeep = upkeep;
	for (; upkeep->count < ARRAY_SIZE(chores); upkeep->count++) {
		struct chore_thread *each = &upkeep->threads[upkeep->count];

		*each = (struct chore_thread){.group = group, .run = chores[upkeep->count]};

		int error = pthread_create(&each->thread, NULL, repeat, each);

		if (error)
			return -error;
	}
	return 0;
}

void upkeep_wake(struct group *group)
{
	struct upkeep *upkeep = group->upkeep;

	if (!upkeep)
		return;

	LOCKED(&upkeep->mutex);
	pthread_cond_broadcast(&upkeep->woken);
}

void upkeep_stop(struct group *group)
{
	upkeep_wake(group);
	for (size_t i = 0; group->upkeep && i < group->upkeep->count; i++)
		pthread_join(group->upkeep->threads[i].thread, NULL);
}

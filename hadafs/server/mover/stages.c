#include "hadafs/server/mover/stages.h"

#include <utlist.h>
#include <xxhash.h>

/* A command that has not asked for so long has gone; sooner, if the same is asked for again. */
#define COMMAND_LEASE (10 * NS_PER_SECOND)
#define RIVAL_LEASE NS_PER_SECOND

#define ENDED_LIFE (7 * 24 * 3600) /* seconds, for a detached task */
#define ENDED_MAX 1000

static uint64_t hash_text(const char *text, uint64_t seed)
{
	return XXH3_64bits_withSeed(text, strlen(text), seed);
}

static uint64_t key_of_stage(const struct stage *stage)
{
	const struct staging *staging = &stage->staging;
	uint64_t key = (uint64_t)stage->user.uid << 8 | staging->kind << 1 |
		       stage_has(stage, STAGING_DRY_RUN);

	for (uint32_t i = 0; i < staging->sources.count; i++)
		key = hash_text(staging->sources.each[i], key);
	return hash_text(staging->destination, key) & INT64_MAX;
}

struct stage *stage_create(struct mover *mover, uint64_t id, const struct credential *user,
			   struct wire given)
{
	struct stage *stage = must_realloc(NULL, sizeof(*stage));
	struct staging *staging = &stage->staging;

	*stage = (struct stage){.mover = mover, .user = *user, .heard = clock_now()};
	buffer_add(&stage->encoded, given.at, wire_left(&given));
	given = buffer_wire(&stage->encoded);
	code_staging((struct codec){&given, true}, staging);
	if (!wire_finished(&given) || stage->encoded.size > STAGING_SIZE_MAX) {
		stage_free(stage);
		return NULL;
	}

	bool is_in = staging->kind == STAGING_IN;

	stage->key = key_of_stage(stage);
	stage->tally = (struct tally){
		.id = id,
		.uid = user->uid,
		.kind = staging->kind,
		.flags = staging->flags,
		.state = TASK_RUNNING,
		.server = mover->group->self,
		.source_count = staging->sources.count,
		.source = path_join(is_in ? staging->global_root : staging->hadafs_root,
				    staging->sources.each[0]),
		.destination = path_join(is_in ? staging->hadafs_root : staging->global_root,
					 staging->destination),
	};
	return stage;
}

void stage_free(struct stage *stage)
{
	free((char *)stage->tally.source);
	free((char *)stage->tally.destination);
	staging_free(&stage->staging);
	buffer_free(&stage->encoded);
	buffer_free(&stage->notes);
	free(stage);
}

static bool is_unheard(const struct stage *stage, uint64_t lease)
{
	return !stage_has(stage, STAGING_DETACH) && stage->heard + lease < clock_now();
}

bool stage_must_end(struct stage *stage)
{
	const struct map *map = group_map(stage->mover->group);

	if (is_unheard(stage, COMMAND_LEASE) || map->id != stage->group || !map->count)
		stage->is_cancelled = true;
	return stage->is_cancelled || stage->mover->group->stopping;
}

static struct stage *find(struct mover *mover, uint64_t id)
{
	struct stage *stage;

	DL_SEARCH_SCALAR(mover->stages, stage, tally.id, id);
	return stage;
}

/* The newest are first. */
static void forget_old(struct mover *mover)
{
	struct stage *stage, *next;
	unsigned kept = 0;

	DL_FOREACH_SAFE(mover->stages, stage, next) {
		if (!tally_has_ended(&stage->tally))
			continue;
		if (stage_has(stage, STAGING_DETACH)
			    ? ++kept <= ENDED_MAX &&
				      stage->tally.ended + ENDED_LIFE > (uint64_t)time(NULL)
			    : !is_unheard(stage, 6 * COMMAND_LEASE))
			continue;
		journal_remove(stage);
		DL_DELETE(mover->stages, stage);
		stage_free(stage);
	}
}

static unsigned count_tasks_of(struct mover *mover, uid_t uid)
{
	struct stage *stage;
	unsigned count = 0;

	DL_FOREACH(mover->stages, stage)
		count += stage->user.uid == uid && !tally_has_ended(&stage->tally);
	return count;
}

int stages_start(struct mover *mover, uint64_t id, const struct credential *user,
		 struct wire staging)
{
	LOCKED(&mover->mutex);
	struct stage *stage = find(mover, id);

	if (stage)
		return stage->user.uid == user->uid ? 0 : -EEXIST;
	forget_old(mover);
	if (count_tasks_of(mover, user->uid) >= TASKS_PER_USER)
		return -EUSERS;
	stage = stage_create(mover, id, user, staging);
	if (!stage)
		return -EINVAL;
	stage->group = group_map(mover->group)->id;
	stage->began = clock_wall();
	stage->tally.started = stage->began / NS_PER_SECOND;

	int error =
		journal_write(stage, &stage->tally) ?: mover_thread_start(mover, stage_lead, stage);

	if (error) {
		journal_remove(stage);
		stage_free(stage);
		return error;
	}
	DL_PREPEND(mover->stages, stage);
	return 0;
}

static bool may_see(const struct request *request, const struct stage *stage)
{
	struct wire group = wire_over(request->data, request->data_length);

	return wire_get64(&group) == stage->group &&
	       (request->floor == ANY_USER || request->floor == stage->user.uid);
}

static int by_id(const void *left, const void *right)
{
	const struct tally *a = left, *b = right;

	return (a->id > b->id) - (a->id < b->id);
}

/* As many as fit, in the order of their ids, from the position on. */
static int on_list(struct mover *mover, const struct request *request, struct wire *answer)
{
	struct stage *stage;
	AUTO_BUFFER(chosen);

	forget_old(mover);
	DL_FOREACH(mover->stages, stage)
		if (may_see(request, stage) && stage->tally.id >= request->position &&
		    (stage_has(stage, STAGING_DETACH) || !tally_has_ended(&stage->tally)))
			buffer_add(&chosen, &stage->tally, sizeof(stage->tally));

	struct tally *tallies = (struct tally *)chosen.data;
	size_t count = chosen.size / sizeof(*tallies);

	if (count)
		qsort(tallies, count, sizeof(*tallies), by_id);
	for (size_t i = 0; i < count; i++) {
		struct wire longer = *answer;

		tallies[i].server = mover->group->self;
		code_tally((struct codec){&longer, false}, &tallies[i]);
		if (longer.failed)
			return i ? 0 : -EMSGSIZE;
		*answer = longer;
	}
	return 0;
}

/* Those of a command that stays are read once. */
static void put_notes(struct stage *stage, uint64_t position, struct wire *answer)
{
	struct buffer *notes = &stage->notes;
	size_t seen = min(position - min(position, stage->notes_start), (uint64_t)notes->size);

	if (seen == notes->size && stage_has(stage, STAGING_DETACH))
		return;
	if (seen && !stage_has(stage, STAGING_DETACH)) {
		memmove(notes->data, notes->data + seen, notes->size -= seen);
		stage->notes_start += seen;
		seen = 0;
		pthread_cond_broadcast(&stage->mover->changed);
	}

	struct wire rest = buffer_wire(notes);

	for (wire_take(&rest, seen); wire_left(&rest) && wire_left(answer) >= NOTE_SIZE_MAX;) {
		struct note note = {0};

		code_note((struct codec){&rest, true}, &note);
		if (rest.failed)
			return;
		code_note((struct codec){answer, false}, &note);
	}
}

static bool has_news(const struct stage *stage, const struct tally *before, uint64_t position)
{
	return tally_has_ended(&stage->tally) || stage->tally.phase != before->phase ||
	       stage->tally.rounds != before->rounds ||
	       stage->notes_start + stage->notes.size > position + IO_MAX / 2;
}

static int on_watch(struct mover *mover, const struct request *request, struct wire *answer)
{
	uint64_t until = clock_now() + LINGER_TIME;
	struct stage *stage = find(mover, request->offset);

	if (!stage || !may_see(request, stage))
		return -ESRCH;

	struct tally before = stage->tally;

	/* Whoever only looks on neither keeps it alive nor takes its notes away. */
	bool is_own = request->flags == STAGE_ATTEND;

	stage->is_awaited = true;
	if (is_own)
		stage->heard = clock_now();
	if (request->flags == STAGE_CANCEL) {
		stage->is_cancelled = true;
		pthread_cond_broadcast(&mover->changed);
	}
	for (bool waits = true; waits && stage && !has_news(stage, &before, request->position);) {
		waits = mover_linger(mover, until);
		stage = find(mover, request->offset);
	}
	if (!stage)
		return -ESRCH;
	code_tally((struct codec){answer, false}, &stage->tally);
	if (is_own || stage_has(stage, STAGING_DETACH))
		put_notes(stage, request->position, answer);
	return 0;
}

static int on_roll_call(struct mover *mover, const struct request *request, struct wire *answer)
{
	uint64_t first = 0;
	struct stage *stage;

	if (mover->group->stopping)
		return -ESHUTDOWN;
	DL_FOREACH(mover->stages, stage) {
		if (stage->key != request->offset || tally_has_ended(&stage->tally))
			continue;
		first = min(first ?: UINT64_MAX, stage->began);
		if (stage->began < request->position && is_unheard(stage, RIVAL_LEASE))
			stage->is_cancelled = true;
	}
	wire_put64(answer, mover->boot);
	wire_put64(answer, db_changes(mover->group->store.db));
	wire_put64(answer, first);
	return 0;
}

int stages_answer(struct mover *mover, const struct request *request, struct wire *answer)
{
	LOCKED(&mover->mutex);
	if (request->flags == MOVE_ROLL_CALL)
		return on_roll_call(mover, request, answer);
	return (request->flags == STAGE_LIST ? on_list : on_watch)(mover, request, answer);
}

/* Files gather in a parcel for each member. A lane is a thread that sees one parcel at a time done.
 */
#include <utlist.h>

#include "hadafs/server/mover/errands.h"
#include "hadafs/server/mover/run.h"

#define PARCEL_CONTENT_MAX (64 * MIB)
#define PARCEL_SIZE_MAX (512 * KIB)
#define QUEUED_MAX 1024
#define LANES_MIN 4U
#define LANES_MAX 256U

/* A file of this size goes to the member that has been given least, and a smaller to its keeper. */
#define LARGE_FILE (4 * MIB)

struct parcel {
	unsigned member;
	struct buffer batch;
	size_t head_size;
	uint64_t files, content;
	const char *from; /* the latest directories */
	const struct folder *to;
	struct parcel *prev, *next;
};

struct lanes {
	struct batch_head head;
	struct parcel *filling[GROUP_MEMBERS_MAX];
	uint64_t given[GROUP_MEMBERS_MAX]; /* bytes */
	unsigned wanted;

	/* These are under the mover's mutex. */
	struct parcel *queue;
	unsigned queued, count;
	unsigned busy[GROUP_MEMBERS_MAX];
	uint64_t due; /* when what has been copied fits the rate */
};

static void keep_pace(struct run *run, uint64_t moved, uint64_t counted)
{
	struct stage *stage = run->stage;
	uint64_t rate = run->staging->rate;

	LOCKED(&stage->mover->mutex);
	stage->tally.bytes_copied += moved;
	stage->tally.bytes_done += counted;
	if (!rate || !moved)
		return;

	uint64_t due = run->lanes->due = max(run->lanes->due, clock_now() - WAIT_TICK) +
					 (uint64_t)((double)moved / (double)rate * NS_PER_SECOND);

	while (clock_now() < due && !stage_must_end(stage))
		mover_wait(stage->mover, min(due, clock_now() + WAIT_TICK));
}

/* Says whether a drain is to come back to it. */
static bool record(struct run *run, const struct job *job, struct result result)
{
	struct tally *tally = &run->stage->tally;
	bool is_put_off = run->staging->kind == STAGING_DRAIN &&
			  (result.error == ESOURCE_OPEN || result.error == ESOURCE_CHANGED);
	struct linked *linked;

	LOCKED(&run->stage->mover->mutex);
	tally->files_done++;
	tally->files_copied += result.verdict == VERDICT_COPIED;
	if (is_put_off)
		*APPEND(run->next_memory.open, run->next_memory.open_count) = job->id.ino;
	HASH_FIND(hh, run->linked, &job->id, sizeof(job->id), linked);
	if (linked)
		linked->has_arrived = !result.error;
	return is_put_off;
}

static void take_result(struct run *run, const struct job *job, struct result result)
{
	if (record(run, job, result))
		return;
	if (result.verdict == VERDICT_COPIED)
		run_note(run, NOTE_COPY, job->to.path, job->new_name);
	else if (result.verdict == VERDICT_SOURCE_FAILED)
		source_fails(run, job->from.path, job->name, -(int)result.error);
	else
		destination_fails(run, job->to.path, job->new_name, -(int)result.error);
}

static void deliver(struct run *run, struct parcel *parcel)
{
	struct mover *mover = run->stage->mover;
	struct wire jobs = buffer_wire(&parcel->batch);
	struct commission commission;
	uint64_t left = parcel->content;

	commission_offer(mover, &commission, parcel->member, &parcel->batch);
	while (!commission.is_done) {
		uint64_t moved = commission_poll(mover, &commission, stage_must_end(run->stage));
		uint64_t counted = commission.is_done ? left : min(moved, left);

		left -= counted;
		keep_pace(run, moved, counted);
	}
	wire_take(&jobs, parcel->head_size);
	for (struct job job = {0}; job_next(&jobs, &job);) {
		struct result result = commission_result(&commission);

		if (result.error == ECANCELED && stage_must_end(run->stage))
			continue;
		if (result.error == ECANCELED) /* by a member that is stopping */
			result.error = ESERVER_LOST;
		take_result(run, &job, result);
	}
	buffer_free(&commission.answer);
}

/* The first of those whose member has least to do. Gives NULL when the lane is to end. */
static struct parcel *take_parcel(struct run *run, const struct parcel *done)
{
	struct lanes *lanes = run->lanes;
	struct parcel *best, *each;

	LOCKED(&run->stage->mover->mutex);
	if (done)
		lanes->busy[done->member]--;
	best = lanes->queue;
	DL_FOREACH(lanes->queue, each)
		if (lanes->busy[each->member] < lanes->busy[best->member])
			best = each;
	if (best) {
		DL_DELETE(lanes->queue, best);
		lanes->queued--;
		lanes->busy[best->member]++;
	} else {
		lanes->count--;
	}
	return best;
}

static void work_off(struct run *run)
{
	for (struct parcel *parcel = take_parcel(run, NULL), *next; parcel; parcel = next) {
		if (!stage_must_end(run->stage))
			deliver(run, parcel);
		next = take_parcel(run, parcel);
		buffer_free(&parcel->batch);
		free(parcel);
	}
}

static void *lane(void *argument)
{
	struct run *run = argument;
	struct mover *mover = run->stage->mover;

	work_off(run);
	mover_thread_ends(mover);
	return NULL;
}

/* Says whether a lane will take it. */
static bool enqueue(struct run *run, struct parcel *parcel)
{
	struct mover *mover = run->stage->mover;
	struct lanes *lanes = run->lanes;

	LOCKED(&mover->mutex);
	while (lanes->queued >= QUEUED_MAX)
		mover_wait(mover, clock_now() + WAIT_TICK);
	DL_APPEND(lanes->queue, parcel);
	lanes->queued++;
	run->stage->tally.files += parcel->files;
	run->stage->tally.bytes += parcel->content;
	if (lanes->count < lanes->wanted && mover_thread_start(mover, lane, run) == 0)
		lanes->count++;
	if (lanes->count)
		return true;
	lanes->count++;
	return false;
}

static void send_off(struct run *run, unsigned member)
{
	struct parcel *parcel = run->lanes->filling[member];

	run->lanes->filling[member] = NULL;
	become_server(run->stage->mover); /* a new thread starts as its maker is */
	if (parcel && !enqueue(run, parcel))
		work_off(run);
}

static unsigned choose_member(struct run *run, const struct folder *folder,
			      const struct subject *subject)
{
	const struct group *group = run->stage->mover->group;
	const uint64_t *given = run->lanes->given;
	uint16_t members[GROUP_MEMBERS_MAX];

	if (run->staging->kind != STAGING_IN)
		return map_has(group_map(group), subject->holder) ? subject->holder : group->self;

	unsigned best =
		keeper_of(group, (struct name){folder->to.id.ino, new_name_of(run, subject)});

	for (size_t i = subject->attr.size < LARGE_FILE ? 0 : group_list_open(group, members); i--;)
		if (given[members[i]] < given[best])
			best = members[i];
	return best;
}

void lanes_add(struct run *run, const struct folder *folder, const struct subject *subject,
	       uint32_t flags)
{
	struct lanes *lanes = run->lanes;
	unsigned member = choose_member(run, folder, subject);
	struct parcel *parcel = lanes->filling[member];
	uint64_t size = S_ISREG(subject->attr.mode) ? subject->attr.size : 0;
	struct job directory = {JOB_DIRECTORY, .from = subject->directory, .to = folder->to};
	struct job file = {JOB_FILE,
			   .from.path = "",
			   .name = subject->name,
			   .new_name = new_name_of(run, subject),
			   .id = subject->attr.id,
			   .home = subject->home,
			   .flags = flags};

	if (!parcel) {
		parcel = lanes->filling[member] = must_realloc(NULL, sizeof(*parcel));
		*parcel = (struct parcel){.member = member};
		BUFFER_CODE(&parcel->batch, BATCH_HEAD_SIZE_MAX, code_batch_head, &lanes->head);
		parcel->head_size = parcel->batch.size;
	}
	if (parcel->from != directory.from.path || parcel->to != folder)
		BUFFER_CODE(&parcel->batch, JOB_SIZE_MAX, code_job, &directory);
	parcel->from = directory.from.path;
	parcel->to = folder;
	BUFFER_CODE(&parcel->batch, JOB_SIZE_MAX, code_job, &file);
	lanes->given[member] += size;
	parcel->content += size;
	if (++parcel->files == BATCH_JOBS_MAX || parcel->content >= PARCEL_CONTENT_MAX ||
	    parcel->batch.size >= PARCEL_SIZE_MAX)
		send_off(run, member);
}

void lanes_flush(struct run *run)
{
	struct mover *mover = run->stage->mover;

	for (unsigned member = 0; member < GROUP_MEMBERS_MAX; member++)
		if (run->lanes->filling[member])
			send_off(run, member);

	LOCKED(&mover->mutex);
	while (run->lanes->count)
		mover_wait(mover, clock_now() + WAIT_TICK);
}

void lanes_open(struct run *run)
{
	const struct stage *stage = run->stage;
	const struct staging *staging = run->staging;
	struct lanes *lanes = run->lanes = must_calloc(sizeof(*lanes));
	unsigned members = group_map(stage->mover->group)->count;

	lanes->wanted = min(max(2 * members, LANES_MIN), LANES_MAX);
	lanes->head = (struct batch_head){
		.key = stage->key,
		.run = run->id,
		.kind = staging->kind,
		.flags = staging->flags,
		.window = staging->rate ? max(staging->rate / 8 / lanes->wanted, 4 * KIB) : 0,
		.user = stage->user,
	};
}

void lanes_close(struct run *run)
{
	free(run->lanes);
	run->lanes = NULL;
}

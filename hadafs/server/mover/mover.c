/* The mover's life, its threads, and where its requests come in. */
#include <utlist.h>

#include "core/random.h"
#include "core/setup/log.h"
#include "hadafs/server/bridge/bridge.h"
#include "hadafs/server/mover/errands.h"
#include "hadafs/server/mover/stages.h"
#include "hadafs/server/mover/subjects.h"

#define STOP_LIMIT (5 * NS_PER_SECOND)

const char *cause_of(int error)
{
	switch (-error) {
	case ESOURCE_CHANGED:
		return "it changed while it was copied; run this again";
	case ESTALE:
		return "it, or its directory, was moved or removed meanwhile, or is not the "
		       "same on every server";
	case ECOPY_DIFFERS:
		return "the copy's checksum is not the source's; have its storage checked";
	case ESOURCE_OPEN:
		return "it is open for writing; move it once it is closed";
	case ELEADS_OUT:
		return "it leads out of its file system; give the path that it leads to";
	case ENO_GLOBAL:
		return "a server can't reach the global file system; each hadafsd needs [lwfs] "
		       "export mounted";
	case ESERVER_LOST:
		return "a server that it needs is down; run this again when that is back";
	case ELINK_FAILED:
		return "another name of the same file was not copied";
	case ESAME_FILE:
		return "it is its own destination, by way of a mount of HADAFS; it was not moved";
	case ENAME_SHARED:
		return "another source has the same name; move each to a place of its own";
	default:
		return strerrordesc_np(-error) ?: "an unknown error";
	}
}

struct start {
	void *(*run)(void *);
	void *argument;
};

/* A copy that lacks a server fails soon, or each of a million files would wait for it. */
static void *begin(void *argument)
{
	struct start start = *(struct start *)argument;

	free(argument);
	patience_forgo_once_sure();
	return start.run(start.argument);
}

int mover_thread_start(struct mover *mover, void *(*run)(void *), void *argument)
{
	struct start *start = must_realloc(NULL, sizeof(*start));
	pthread_t thread;

	*start = (struct start){run, argument};

	int error =
		mover->group->stopping ? ESHUTDOWN : pthread_create(&thread, NULL, begin, start);

	if (error) {
		free(start);
		return -error;
	}
	pthread_detach(thread);
	mover->threads++;
	return 0;
}

void mover_thread_ends(struct mover *mover)
{
	LOCKED(&mover->mutex);
	mover->threads--;
	pthread_cond_broadcast(&mover->changed);
}

bool mover_wait(struct mover *mover, uint64_t until)
{
	struct timespec time = clock_timespec(until);

	return pthread_cond_clockwait(&mover->changed, &mover->mutex, CLOCK_MONOTONIC, &time) == 0;
}

bool mover_linger(struct mover *mover, uint64_t until)
{
	if (mover->lingering >= mover->settings->threads / 2)
		return false;
	mover->lingering++;

	bool is_early = mover_wait(mover, until);

	mover->lingering--;
	return is_early && !mover->group->stopping;
}

int become_server(struct mover *mover)
{
	return mover->self.uid ? 0 : credential_assume(&mover->self);
}

int mover_ask(struct mover *mover, unsigned member, struct request request, struct buffer *answer)
{
	struct patience patience = patience_of(mover->group);

	answer->size = 0;
	request.op = OP_MOVE;

	struct reply reply = {.data = buffer_spare(answer, request.length).at};
	int error = become_server(mover)
			    ?: member_call(mover->group, member, &request, &reply, &patience);

	answer->size = error ? 0 : reply.data_length;
	return error == -EIO || error == -EREMCHG ? -ESERVER_LOST : error;
}

int mover_ask_all(struct mover *mover, struct request request)
{
	const struct map *map = group_map(mover->group);
	AUTO_BUFFER(answer);
	int first = 0;

	for (size_t i = 0; i < map->count; i++) {
		int error = mover_ask(mover, map->members[i], request, &answer);

		first = first ?: error;
	}
	return first;
}

struct roll roll_call(struct mover *mover, uint64_t key, uint64_t began)
{
	struct request request = {
		.flags = MOVE_ROLL_CALL, .offset = key, .position = began, .length = ANSWER_SIZE};
	const struct map *map = group_map(mover->group);
	struct roll roll = {.all.first = UINT64_MAX};
	AUTO_BUFFER(answer);

	for (size_t i = 0; i < map->count; i++) {
		if (mover_ask(mover, map->members[i], request, &answer) && !roll.absent++)
			roll.first_absent = map->members[i];

		struct wire wire = buffer_wire(&answer);

		roll.all.boot += wire_get64(&wire);
		roll.all.changes += wire_get64(&wire);
		roll.all.first = min(roll.all.first, wire_get64(&wire) ?: UINT64_MAX);
	}
	return roll;
}

/* The answer may go to the memory that the request's data is in. */
int mover_answer(struct mover *mover, struct call *call)
{
	struct request request = *call->request;
	struct wire answer = wire_over(call->payload->memory, request.length);
	AUTO_BUFFER(given);
	int error = -EOPNOTSUPP;

	buffer_add(&given, request.data, request.data_length);
	request.data = given.data;
	if (request.flags == MOVE_FACTS)
		error = facts_answer(&mover->group->store, buffer_wire(&given), &answer);
	else if (request.flags == MOVE_ROLL_CALL ||
		 (request.flags >= STAGE_LIST && request.flags <= STAGE_ATTEND))
		error = stages_answer(mover, &request, &answer);
	else if (request.flags >= MOVE_OFFER && request.flags <= MOVE_IS_AT_WORK)
		error = errands_answer(mover, &request, &answer);
	payload_filled(call->payload, wire_used(&answer));
	return error ?: answer.failed ? -EMSGSIZE : 0;
}

/*
 * Adds the server's answer to the client's. One that has left the group goes on with its tasks, so
 * all are asked; but only a member is missed, which gives -EHOSTDOWN.
 */
static int pass_on(struct task *task, unsigned server, struct request request, struct wire *answer)
{
	struct reply reply = {.data = answer->at};
	bool is_member = map_has(task->map, server);
	uint64_t group = htole64(task->map->id);

	request.length = wire_left(answer);
	request.data = &group;
	request.data_length = sizeof(group);
	task->patience = patience_of(task->group);
	patience_forgo(true);

	int error = member_call(task->group, server, &request, &reply,
				is_member ? &task->patience : NULL);

	patience_forgo(false);
	wire_take(answer, error ? 0 : reply.data_length);
	return !error || error == -ESRCH || error == -EMSGSIZE ? error
	       : is_member				       ? -EHOSTDOWN
							       : -ESRCH;
}

/* Gives what the first server from `server` on that has any tasks says. */
static int list_some(struct task *task, unsigned server, struct request request,
		     struct wire *answer)
{
	struct wire head = *answer;
	uint32_t absent = 0;

	wire_put32(answer, 0);
	for (size_t empty = wire_used(answer);
	     server < task->group->count && wire_used(answer) == empty; server++) {
		int error = pass_on(task, server, request, answer);

		if (error == -EMSGSIZE)
			return error;
		absent += error == -EHOSTDOWN;
		request.position = 0;
	}
	wire_put32(&head, absent);
	return 0;
}

static int find_leader(struct task *task, unsigned likely, struct request request,
		       struct wire *answer)
{
	unsigned count = task->group->count;
	unsigned first = likely < count ? likely : task->group->self;
	int outcome = -ESRCH;

	for (unsigned i = 0; outcome && i < count; i++) {
		int error = pass_on(task, (first + i) % count, request, answer);

		outcome = error == -ESRCH ? outcome : error;
	}
	return outcome;
}

int mover_serve(struct task *task, struct wire given, struct wire *answer)
{
	struct stage_request asked;

	code_stage_request((struct codec){&given, true}, &asked);
	if (asked.version != STAGE_VERSION)
		return -EPROTONOSUPPORT;
	if (given.failed || asked.verb < STAGE_START || asked.verb > STAGE_ATTEND)
		return -EINVAL;
	if (asked.verb == STAGE_START)
		return stages_start(task->group->mover, asked.task, task->caller, given);

	struct request request = {
		OP_MOVE, asked.verb, .offset = asked.task, .position = asked.position,
		.floor = task->call->is_administrator ? ANY_USER : task->caller->uid};

	return asked.verb == STAGE_LIST ? list_some(task, asked.server, request, answer)
					: find_leader(task, asked.server, request, answer);
}

int mover_open(struct bridge *bridge, const struct hadafs_settings *settings,
	       struct problem *problem)
{
	struct mover *mover = bridge->group.mover = must_realloc(NULL, sizeof(*mover));

	*mover = (struct mover){
		.bridge = bridge,
		.group = &bridge->group,
		.settings = settings,
		.boot = random_id(),
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
	};

	int error = credential_of_self(&mover->self) ?: journal_load(mover);

	return error ? problem_set(problem, error, "can't read the tasks in %s: %s",
				   settings->store, strerror(-error))
		     : 0;
}

void mover_resume(struct mover *mover)
{
	struct stage *stage;

	LOCKED(&mover->mutex);
	DL_FOREACH(mover->stages, stage) {
		if (tally_has_ended(&stage->tally))
			continue;
		stage->is_resumed = true;
		if (mover_thread_start(mover, stage_lead, stage))
			stage->tally.state = TASK_FAILED;
	}
}

void mover_stop(struct mover *mover)
{
	uint64_t deadline = clock_now() + STOP_LIMIT;

	LOCKED(&mover->mutex);
	pthread_cond_broadcast(&mover->changed);
	while (mover->threads && mover_wait(mover, deadline))
		;
	if (!mover->threads)
		return;
	log_warning("stopping, though a copy still waits for a disk; its task can be run again");
	_exit(EXIT_SUCCESS);
}

void mover_close(struct mover *mover)
{
	errands_free(mover);
	for (struct stage *stage = mover->stages, *next; stage; stage = next) {
		next = stage->next;
		stage_free(stage);
	}
	free(mover);
}

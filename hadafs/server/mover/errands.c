#include "hadafs/server/mover/errands.h"

#include <utlist.h>

#include "core/random.h"

#define ERRAND_LEASE (60 * NS_PER_SECOND)
#define POLL_PAUSE (5 * NS_PER_MS)

static bool is_abandoned(const struct errand *errand)
{
	return errand->heard + ERRAND_LEASE < clock_now();
}

static bool must_end(const struct errand *errand)
{
	return errand->is_recalled || errand->mover->group->stopping || is_abandoned(errand);
}

static bool is_ahead(const struct errand *errand)
{
	return errand->head.window && errand->moved >= errand->granted + errand->head.window;
}

int errand_advance(struct errand *errand, uint64_t bytes)
{
	struct mover *mover = errand->mover;

	errand->moved += bytes;
	if (errand->head.window && bytes) {
		LOCKED(&mover->mutex);
		if (is_ahead(errand))
			pthread_cond_broadcast(&mover->changed);
		while (is_ahead(errand) && !must_end(errand))
			mover_wait(mover, clock_now() + WAIT_TICK);
	}
	return must_end(errand) ? -ECANCELED : 0;
}

static struct errand *find(struct mover *mover, uint64_t id)
{
	struct errand *errand;

	DL_SEARCH_SCALAR(mover->errands, errand, id, id);
	return errand;
}

static void forget(struct mover *mover, struct errand *errand)
{
	DL_DELETE(mover->errands, errand);
	buffer_free(&errand->batch);
	buffer_free(&errand->results);
	free(errand);
}

void errands_free(struct mover *mover)
{
	while (mover->errands)
		forget(mover, mover->errands);
}

static void *work(void *argument)
{
	struct errand *errand = argument;
	struct mover *mover = errand->mover;

	errand_work(errand);
	pthread_mutex_lock(&mover->mutex);
	errand->is_done = true;
	pthread_mutex_unlock(&mover->mutex);
	mover_thread_ends(mover);
	return NULL;
}

static int on_offer(struct mover *mover, const struct request *request)
{
	struct errand *errand, *next;

	DL_FOREACH_SAFE(mover->errands, errand, next)
		if (errand->is_done && is_abandoned(errand))
			forget(mover, errand);
	if (find(mover, request->offset))
		return 0;
	errand = must_realloc(NULL, sizeof(*errand));
	*errand = (struct errand){.mover = mover, .id = request->offset, .heard = clock_now()};
	DL_APPEND(mover->errands, errand);
	buffer_add(&errand->batch, request->data, request->data_length);
	errand->jobs = buffer_wire(&errand->batch);
	code_batch_head((struct codec){&errand->jobs, true}, &errand->head);

	int error =
		errand->jobs.failed ? -EPROTONOSUPPORT : mover_thread_start(mover, work, errand);

	if (error)
		forget(mover, errand);
	return error;
}

static int on_poll(struct mover *mover, const struct request *request, struct wire *answer)
{
	uint64_t until = clock_now() + LINGER_TIME;
	struct errand *errand = find(mover, request->offset);

	if (errand) {
		errand->heard = clock_now();
		errand->granted = errand->reported;
		errand->is_recalled |= request->flags == MOVE_RECALL;
		if (errand->head.window)
			pthread_cond_broadcast(&mover->changed);
	}
	for (bool waits = true; waits && errand && !errand->is_done && !is_ahead(errand);) {
		waits = mover_linger(mover, until);
		errand = find(mover, request->offset);
	}
	if (!errand)
		return -ESRCH;
	wire_put64(answer, errand->reported = errand->moved);
	wire_put32(answer, errand->is_done);
	if (errand->is_done) {
		wire_put(answer, errand->results.data, errand->results.size);
		forget(mover, errand);
	}
	return 0;
}

/* Gives -EINPROGRESS while one with that key, or of that run, is at work. */
static int on_search(struct mover *mover, const struct request *request)
{
	bool evicts = request->flags == MOVE_EVICT;
	struct errand *errand;
	int error = 0;

	DL_FOREACH(mover->errands, errand) {
		uint64_t number = evicts ? errand->head.key : errand->head.run;

		if (errand->is_done || (number & INT64_MAX) != request->offset)
			continue;
		errand->is_recalled |= evicts;
		error = -EINPROGRESS;
	}
	return error;
}

int errands_answer(struct mover *mover, const struct request *request, struct wire *answer)
{
	LOCKED(&mover->mutex);
	if (request->flags == MOVE_OFFER)
		return on_offer(mover, request);
	if (request->flags == MOVE_POLL || request->flags == MOVE_RECALL)
		return on_poll(mover, request, answer);
	return on_search(mover, request);
}

static void conclude(struct commission *commission, int error)
{
	commission->error = error == -ESRCH || error == -ESHUTDOWN ? -ESERVER_LOST : error;
	commission->is_done |= error != 0;
}

void commission_offer(struct mover *mover, struct commission *commission, unsigned member,
		      const struct buffer *batch)
{
	*commission = (struct commission){.member = member, .id = random_id() & INT64_MAX};
	conclude(commission, mover_ask(mover, member,
				       (struct request){.flags = MOVE_OFFER,
							.offset = commission->id,
							.data = batch->data,
							.data_length = (uint32_t)batch->size},
				       &commission->answer));
}

uint64_t commission_poll(struct mover *mover, struct commission *commission, bool recalls)
{
	struct request request = {.flags = recalls ? MOVE_RECALL : MOVE_POLL,
				  .offset = commission->id,
				  .length = 16 + BATCH_JOBS_MAX * RESULT_SIZE};
	uint64_t before = commission->moved, asked = clock_now();

	conclude(commission, mover_ask(mover, commission->member, request, &commission->answer));
	if (commission->error)
		return 0;
	commission->results = buffer_wire(&commission->answer);
	commission->moved = max(wire_get64(&commission->results), before);
	commission->is_done = wire_get32(&commission->results);

	/* A member whose threads are busy does not wait. */
	if (!commission->is_done && clock_now() < asked + POLL_PAUSE)
		clock_sleep(POLL_PAUSE);
	return commission->moved - before;
}

struct result commission_result(struct commission *commission)
{
	struct result result = {0};

	code_result((struct codec){&commission->results, true}, &result);
	if (!commission->results.failed)
		return result;
	return (struct result){VERDICT_DESTINATION_FAILED, -commission->error ?: EIO, 0};
}

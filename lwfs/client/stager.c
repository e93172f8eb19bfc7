#include "lwfs/client/stager.h"

#include <errno.h>

/* What gathers before it is sent. */
#define RUN_SIZE (256 * KIB)

void stager_start(struct stager *stager, struct ring *ring, struct client *client, uint64_t token,
		  uint64_t base)
{
	memset(stager, 0, offsetof(struct stager, batch));
	stager->ring = ring;
	stager->client = client;
	stager->token = token;
	stager->base = base;
}

void stager_stop(struct stager *stager)
{
	if (!stager->channel)
		return;
	if (stager->awaited)
		channel_drop(stager->channel);
	channel_give(stager->channel);
	stager->channel = NULL;
	stager->awaited = 0;
}

static int fail(struct stager *stager, int error)
{
	stager_stop(stager);
	stager->error = error;
	return error;
}

static size_t unsent_bytes(const struct stager *stager)
{
	return stager->unsent.end - stager->unsent.position;
}

static int send_run(struct stager *stager, struct waiter *waiter)
{
	int error = stager->channel ? 0
				    : channel_take_at(stager->client, stager->site,
						      &stager->channel, waiter);
	size_t count = 0;

	while (!error && count < FRAME_BATCH_MAX && unsent_bytes(stager)) {
		struct request *request = &stager->batch[count++];

		error = ring_next_write(stager->ring, &stager->unsent, stager->base, request);
		request->token = stager->token;
		request->floor = stager->base + stager->ring->tail;
	}
	if (!error)
		error = channel_send(stager->channel, stager->batch, count, false, waiter);
	if (error)
		return fail(stager, error);
	stager->awaited++;
	return 0;
}

/* With no waiter, gives -EAGAIN if no confirmation is here. */
static int take_confirmation(struct stager *stager, struct waiter *waiter)
{
	struct reply reply = {0};
	int status = 0;
	int error = channel_receive(stager->channel, OP_WRITE_STAGED, &reply, &status, waiter);

	if (error == -EAGAIN)
		return error;
	if (error || status)
		return fail(stager, error ?: -ECANCELED);
	stager->ring->tail = min(reply.offset - stager->base, stager->unsent.position);
	if (--stager->awaited == 0)
		stager_stop(stager);
	return 0;
}

int stager_make_room(struct stager *stager, size_t length, struct waiter *waiter)
{
	if (!stager->error && stager->ring->head != stager->unsent.end) /* it is sealed */
		fail(stager, -ECANCELED);
	while (!stager->error && !ring_has_room(stager->ring, length)) {
		if (stager->awaited)
			take_confirmation(stager, waiter);
		else if (unsent_bytes(stager))
			send_run(stager, waiter);
		else
			fail(stager, -EIO);
	}
	return stager->error;
}

bool stager_has_run(const struct stager *stager)
{
	const struct ring_cursor *unsent = &stager->unsent;

	/* It takes one more frame where it wraps around the ring. */
	return unsent_bytes(stager) >= RUN_SIZE ||
	       unsent->extent_count - unsent->extent >= FRAME_BATCH_MAX - 1;
}

int stager_keep(struct stager *stager, const void *data, size_t length, uint64_t offset)
{
	if (length && !ring_append(stager->ring, &stager->unsent, data, length, offset))
		return fail(stager, -ECANCELED);
	return 0;
}

void stager_send(struct stager *stager, struct waiter *waiter)
{
	if (!stager->error && stager_has_run(stager) && send_run(stager, waiter) == 0)
		while (stager->awaited > 1 && take_confirmation(stager, NULL) == 0)
			;
}

int stager_write(struct stager *stager, const void *data, size_t length, uint64_t offset,
		 struct waiter *waiter)
{
	int error = stager_make_room(stager, length, waiter)
			    ?: stager_keep(stager, data, length, offset);

	if (!error)
		stager_send(stager, waiter);
	return error;
}

int stager_flush(struct stager *stager, struct waiter *waiter)
{
	while (!stager->error && unsent_bytes(stager))
		send_run(stager, waiter);
	while (stager->awaited)
		take_confirmation(stager, waiter);
	return stager->error;
}

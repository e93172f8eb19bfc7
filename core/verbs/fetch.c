/*
 * A server's taking of bulk data. It reads a client's region in pieces, several at a time, so that
 * one is written to the file while the next are on the wire.
 */
#include "core/verbs/hub.h"

static struct piece *piece_at(struct fetch *fetch, unsigned place)
{
	return &fetch->pieces[(fetch->first + place) % PIECES_MAX];
}

static void drop_first(struct fetch *fetch)
{
	buffer_give(piece_at(fetch, 0)->buffer);
	fetch->first++;
	fetch->count--;
	fetch->used = 0;
}

void fetch_release(struct fetch *fetch)
{
	while (fetch->count)
		drop_first(fetch);
}

/* It waits for a buffer only while it has none, or links could starve each other. */
static int read_ahead(struct served *self, struct waiter *waiter)
{
	struct fetch *fetch = &self->fetch;
	struct pool *pool = &self->hub->pieces;
	int error = 0;

	while (!error && fetch->left.length && fetch->count < PIECES_MAX) {
		struct buffer *buffer = pool_take(pool);
		struct region part = fetch->left;

		if (!buffer && !fetch->count)
			error = pair_take_buffer(&self->pair, pool, &buffer, waiter);
		if (!buffer)
			break;
		part.length = (uint32_t)min((size_t)part.length, self->piece_size);
		fetch->left.address += part.length;
		fetch->left.length -= part.length;
		error = pair_post(&self->pair, IBV_WR_RDMA_READ, buffer, part, waiter);
		*piece_at(fetch, fetch->count++) =
			(struct piece){buffer, part.length, self->pair.posted};
	}
	return error;
}

static uint64_t last_done_at(struct fetch *fetch)
{
	return fetch->count ? piece_at(fetch, fetch->count - 1)->done_at : 0;
}

/* The client has its buffer back as soon as the last piece is here. */
static void release_client(struct served *self)
{
	struct fetch *fetch = &self->fetch;

	if (!fetch->owes_receipt || fetch->left.length ||
	    self->pair.completed < last_done_at(fetch))
		return;
	fetch->owes_receipt = false;
	pair_send_receipt(&self->pair, true);
}

int fetch_finish(struct served *self)
{
	struct fetch *fetch = &self->fetch;

	if (!fetch->owes_receipt && !fetch->count)
		return 0;

	struct waiter waiter = waiter_for(DEVICE_PATIENCE);
	int error = pair_await(&self->pair, last_done_at(fetch), &waiter);

	if (error)
		return error;
	fetch->left.length = 0;
	release_client(self);
	fetch_release(fetch);
	return 0;
}

/* Takes up to `length` bytes, which stay at `*data` until the link's next call. */
static ssize_t take_some(struct served *self, size_t length, const char **data,
			 struct waiter *waiter)
{
	struct waiter own = waiter_for(DEVICE_PATIENCE);
	struct fetch *fetch = &self->fetch;

	if (fetch->count && fetch->used == piece_at(fetch, 0)->length)
		drop_first(fetch);

	int error = read_ahead(self, waiter ?: &own);

	if (error || !fetch->count)
		return error;

	const struct piece *piece = piece_at(fetch, 0);

	error = pair_await(&self->pair, piece->done_at, waiter ?: &own);
	if (error)
		return error;
	release_client(self);
	length = min(length, (size_t)(piece->length - fetch->used));
	*data = piece->buffer->data + fetch->used;
	fetch->used += (uint32_t)length;
	return (ssize_t)length;
}

static bool is_fetching(const struct pair *pair)
{
	return pair->assembly.head.route == ROUTE_FETCH;
}

int served_receive_bulk(struct link *link, void *buffer, size_t length, struct waiter *waiter)
{
	struct pair *pair = pair_of(link);
	struct served *self = served_of(pair);

	if (!is_fetching(pair))
		return pair_receive_bulk(pair, buffer, length, waiter);
	for (size_t done = 0; done < length;) {
		const char *data = NULL;
		ssize_t got = take_some(self, length - done, &data, waiter);

		if (got <= 0 || !data)
			return got < 0 ? (int)got : -EPROTO;
		if (buffer)
			memcpy((char *)buffer + done, data, (size_t)got);
		done += (size_t)got;
	}

	/* The request may take long to run. */
	if (self->fetch.count && self->fetch.used == piece_at(&self->fetch, 0)->length)
		drop_first(&self->fetch);
	return 0;
}

int served_receive_piece(struct link *link, struct payload *payload, struct waiter *waiter)
{
	struct pair *pair = pair_of(link);

	payload_clear(payload);
	if (!is_fetching(pair)) {
		payload_filled(payload, min(pair->assembly.bulk_left, served_of(pair)->piece_size));
		return pair_receive_bulk(pair, payload->memory, payload->length, waiter);
	}

	ssize_t got = take_some(served_of(pair), SIZE_MAX, &payload->data, waiter);

	payload->length = (size_t)max(got, (ssize_t)0);
	return (int)min(got, (ssize_t)0);
}

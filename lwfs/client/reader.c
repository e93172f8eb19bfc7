#include "lwfs/client/reader.h"

#include <errno.h>

#define WINDOW_MIN (128 * KIB)

/* Receiving more than this, only to drop it, costs more than a new connection. */
#define DISCARD_MAX MIB
#define DISCARD_PATIENCE (20 * NS_PER_MS)

void reader_start(struct reader *reader, struct client *client, uint64_t token, uint64_t offset,
		  size_t window_max)
{
	memset(reader, 0, offsetof(struct reader, buffer));
	reader->client = client;
	reader->token = token;
	reader->window_max = window_max;
	reader->start = reader->arriving = reader->asked = offset;
}

bool reader_covers(const struct reader *reader, uint64_t offset)
{
	uint64_t end = reader->at_end ? reader->arriving + reader->reply_left : reader->asked;

	return !reader->spent && offset >= reader->arriving - reader->buffered && offset <= end;
}

static unsigned in_flight(const struct reader *reader)
{
	return reader->sent - reader->received;
}

/* Fills the window, and asks at least for all before `needed`. */
static int ask(struct reader *reader, uint64_t needed, struct waiter *waiter)
{
	size_t window =
		min(max(2 * (reader->arriving - reader->start), WINDOW_MIN), reader->window_max);
	uint64_t goal = max(needed, reader->arriving + window);
	int error = reader->channel ? 0
				    : channel_take_at(reader->client, reader->site,
						      &reader->channel, waiter);

	while (!error && reader->asked < goal && in_flight(reader) < READER_DEPTH) {
		size_t wanted = needed > reader->asked ? needed - reader->asked : 0;
		struct request request = {
			.op = OP_READ,
			.token = reader->token,
			.offset = reader->asked,
			.length =
				min(max(wanted, max(window / 4, min(window, WINDOW_MIN))), IO_MAX),
		};

		error = channel_send(reader->channel, &request, 1, true, waiter);
		reader->sizes[reader->sent++ % READER_DEPTH] = (uint32_t)request.length;
		reader->asked += request.length;
	}
	return error;
}

static int take_reply(struct reader *reader, struct waiter *waiter)
{
	uint32_t size = reader->sizes[reader->received % READER_DEPTH];
	struct reply reply = {0};
	int status = 0;
	int error = channel_receive(reader->channel, OP_READ, &reply, &status, waiter);

	if (error)
		return error;
	reader->received++;
	reader->reply_left = reply.data_length;
	reader->at_end = reply.data_length < size;
	return reply.data_length > size ? -EPROTO : status;
}

static int take_data(struct reader *reader, void *place, size_t length, struct waiter *waiter)
{
	int error = channel_receive_data(reader->channel, place, length, waiter);

	reader->arriving += length;
	reader->reply_left -= length;
	reader->buffered = place == reader->buffer ? length : 0;
	return error;
}

static void release_if_idle(struct reader *reader)
{
	if (!reader->channel || in_flight(reader) || reader->reply_left)
		return;
	channel_give(reader->channel);
	reader->channel = NULL;
}

void reader_stop(struct reader *reader)
{
	reader->spent = true;
	if (!reader->channel)
		return;

	struct waiter waiter = waiter_for(DISCARD_PATIENCE);
	bool worth_keeping = reader->channel->link &&
			     (reader->at_end || reader->asked - reader->arriving <= DISCARD_MAX);

	while (worth_keeping && (reader->reply_left || in_flight(reader))) {
		if (reader->reply_left)
			worth_keeping = take_data(reader, NULL, reader->reply_left, &waiter) == 0;
		else
			worth_keeping = take_reply(reader, &waiter) == 0;
	}
	if (!worth_keeping)
		channel_drop(reader->channel);
	channel_give(reader->channel);
	reader->channel = NULL;
}

static void fetch(struct reader *reader, uint64_t offset, struct waiter *waiter)
{
	ssize_t got = reader->fetch(reader, offset, waiter);

	reader->buffered = (size_t)max(got, (ssize_t)0);
	reader->arriving = reader->asked = offset + reader->buffered;
	reader->at_end = got >= 0 && reader->buffered < sizeof(reader->buffer);
	if (got < 0)
		reader->fetch = NULL;
}

/* One step towards reading at `offset`. Returns how many bytes it delivered, which may be none. */
static ssize_t advance(struct reader *reader, char *place, size_t length, uint64_t offset,
		       struct waiter *waiter)
{
	if (offset < reader->arriving) {
		size_t behind = reader->arriving - offset;

		length = min(length, behind);
		memcpy(place, reader->buffer + reader->buffered - behind, length);
		return (ssize_t)length;
	}
	if (reader->fetch) {
		fetch(reader, offset, waiter);
		return 0;
	}
	if (!reader->reply_left)
		return ask(reader, offset + length, waiter) ?: take_reply(reader, waiter);
	if (offset > reader->arriving || length < UNBUFFERED_MIN)
		return take_data(reader, reader->buffer,
				 min(reader->reply_left, sizeof(reader->buffer)), waiter);
	length = min(length, reader->reply_left);
	return take_data(reader, place, length, waiter) ?: (ssize_t)length;
}

ssize_t reader_read(struct reader *reader, void *buffer, size_t length, uint64_t offset,
		    struct waiter *waiter)
{
	size_t done = 0;

	while (done < length) {
		if (reader->at_end && !reader->reply_left && offset + done >= reader->arriving)
			break;

		ssize_t got = advance(reader, (char *)buffer + done, length - done, offset + done,
				      waiter);

		if (got < 0) {
			reader_stop(reader);
			return got;
		}
		done += (size_t)got;
	}
	if (done)
		release_if_idle(reader);
	else
		reader_stop(reader);
	return (ssize_t)done;
}

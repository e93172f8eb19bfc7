/* Frames as messages on a pair, within its credits. */
#include "core/verbs/pair.h"

void departure_start(struct departure *departure, const struct head *head)
{
	struct wire wire = wire_over(departure->head, HEAD_SIZE);
	bool has_bulk = head->route == ROUTE_MESSAGES || head->route == ROUTE_ROOM;

	head_put(&wire, head);
	departure->parts[0] = (struct iovec){departure->head, HEAD_SIZE};
	departure->parts[1] = (struct iovec){(void *)head->frame.body, head->frame.body_length};
	departure->parts[2] =
		(struct iovec){(void *)head->frame.bulk, has_bulk ? head->frame.bulk_length : 0};
}

/* One message, with as much of `departure` as fits. That may be NULL. */
static int send_message(struct pair *pair, struct departure *departure, bool fetched,
			struct waiter *waiter)
{
	struct buffer *buffer;
	int error = pair_take_buffer(pair, pair->messages, &buffer, waiter);

	if (error)
		return error;

	struct wire wire = wire_over(buffer->data, MESSAGE_SIZE);

	receipt_put(&wire, (struct receipt){(uint16_t)pair->owed, fetched});
	pair->unreturned -= pair->owed;
	pair->owed = 0;
	for (size_t i = 0; departure && i < ARRAY_SIZE(departure->parts); i++) {
		struct iovec *part = &departure->parts[i];
		size_t length = min(part->iov_len, wire_left(&wire));

		if (!length)
			continue;
		wire_put(&wire, part->iov_base, length);
		*part = (struct iovec){(char *)part->iov_base + length, part->iov_len - length};
	}
	return pair_post(pair, IBV_WR_SEND, buffer,
			 (struct region){.length = (uint32_t)wire_used(&wire)}, waiter);
}

int pair_send(struct pair *pair, struct departure *departure, struct waiter *waiter)
{
	const struct iovec *parts = departure->parts;
	int error = 0;

	while (!error && (parts[0].iov_len || parts[1].iov_len || parts[2].iov_len)) {
		if (!pair->credits)
			return pair->error ?: -EAGAIN;
		pair->credits--;
		error = send_message(pair, departure, false, waiter);
	}
	return error;
}

int pair_deliver(struct pair *pair, const struct head *head, struct waiter *waiter)
{
	struct waiter brief = waiter ? (struct waiter){0} : waiter_for(DEVICE_PATIENCE);
	struct departure departure;
	int error;

	departure_start(&departure, head);
	while ((error = pair_send(pair, &departure, waiter ?: &brief)) == -EAGAIN &&
	       (error = pair_wait(pair, waiter)) == 0)
		;
	return error;
}

int pair_send_receipt(struct pair *pair, bool fetched)
{
	struct waiter waiter = waiter_for(DEVICE_PATIENCE);
	int error = send_message(pair, NULL, fetched, &waiter);

	return error ? pair_fail(pair, error) : 0;
}

static void release_if_used(struct pair *pair)
{
	if (!pair->current || wire_left(&pair->content))
		return;
	pair->ops->release(pair, pair->current);
	pair->current = NULL;
	if (++pair->owed >= (pair->window + 1) / 2)
		pair_send_receipt(pair, false);
}

static struct buffer *take_arrival(struct pair *pair)
{
	LOCKED(&pair->mutex);
	struct buffer *message = pair->first_arrival;

	if (message)
		pair->first_arrival = message->next;
	return message;
}

/* Sees to it that `content` is not empty. */
static int fill(struct pair *pair, struct waiter *waiter)
{
	if (pair->current)
		return 0;
	while (!(pair->current = take_arrival(pair))) {
		int error = pair_wait(pair, waiter);

		if (error)
			return error;
	}
	pair->content = wire_over(pair->current->data, pair->current->length);
	wire_take(&pair->content, RECEIPT_SIZE);
	return 0;
}

int pair_receive(struct pair *pair, struct waiter *waiter)
{
	for (;;) {
		int error = fill(pair, waiter);

		if (error)
			return error;
		error = assembly_take_frame(&pair->assembly, &pair->content);
		release_if_used(pair);
		if (error != -EAGAIN)
			return error;
	}
}

int pair_receive_bulk(struct pair *pair, void *buffer, size_t length, struct waiter *waiter)
{
	if (length > pair->assembly.bulk_left)
		return -EPROTO;
	for (size_t done = 0; done < length;) {
		ssize_t got = fill(pair, waiter)
				      ?: assembly_take_bulk(&pair->assembly, &pair->content,
							    buffer ? (char *)buffer + done : NULL,
							    length - done);

		if (got < 0)
			return (int)got;
		done += (size_t)got;
		release_if_used(pair);
	}
	return 0;
}

bool pair_is_quiet(struct pair *pair)
{
	LOCKED(&pair->mutex);
	return !pair->error && !pair->current && !pair->first_arrival;
}

/*
 * A server's link. A reply's bulk data is written to the client's room in pieces, and the message
 * that tells of it follows on the same queue, which keeps their order. Nobody waits for either.
 */
#include <poll.h>
#include <sys/eventfd.h>

#include "core/pages.h"
#include "core/verbs/hub.h"

/* An eventfd that holds this can't be written to. */
#define EVENTFD_FULL (UINT64_MAX - 1)

/* Requests that may be in flight when a reply takes another piece. */
#define PIECES_AHEAD 8

/* How long a reply waits for credits before it is put aside. */
#define REPLY_PATIENCE (20 * NS_PER_MS)

/* The caller holds the pair's mutex. */
static void set_signal(struct served *self, enum signal signal)
{
	int fd = self->pair.link.fd;
	eventfd_t before;

	if (self->signal == signal)
		return;
	if (self->signal != SIGNAL_WRITABLE)
		eventfd_read(fd, &before);
	if (signal != SIGNAL_WRITABLE)
		eventfd_write(fd, signal == SIGNAL_BOTH ? 1 : EVENTFD_FULL);
	self->signal = signal;
}

static void served_wake(struct pair *pair, enum news news)
{
	struct served *self = served_of(pair);

	if (!(self->awaited & news))
		return;
	self->awaited = 0;
	set_signal(self, SIGNAL_BOTH);
}

/* Has the descriptor turn ready at such news. Returns false if there is some news already. */
static bool park(struct served *self, enum news awaited, enum signal until_then)
{
	LOCKED(&self->pair.mutex);
	if (self->pair.news != self->pair.seen || self->pair.error)
		return false;
	self->awaited = awaited;
	set_signal(self, until_then);
	return true;
}

/* What a user finds by its own polling needs no system call to wake it. */
static void served_poll(struct pair *pair)
{
	served_of(pair)->awaited = 0;
	hub_poll(served_of(pair)->hub, false);
}

static int served_sleep(struct pair *pair, struct waiter *waiter)
{
	if (!park(served_of(pair), NEWS_ANY, SIGNAL_WRITABLE))
		return 0;
	return wait_for_fd(pair->link.fd, POLLIN, waiter);
}

static void served_release(UNUSED struct pair *pair, struct buffer *message)
{
	free(message);
}

static int served_receive(struct link *link, struct frame *frame, struct waiter *waiter)
{
	struct pair *pair = pair_of(link);
	struct served *self = served_of(pair);
	const struct head *head = &pair->assembly.head;
	int error = fetch_finish(self);

	if (error)
		return error;
	do {
		error = pair_receive(pair, waiter);
	} while (error == -EAGAIN && !park(self, NEWS_MESSAGE, SIGNAL_WRITABLE));
	if (error || head->route == ROUTE_PLACED)
		return error ?: -EPROTO;
	*frame = head->frame;
	self->room = head->route == ROUTE_ROOM ? head->region : (struct region){0};
	if (head->route == ROUTE_FETCH)
		self->fetch = (struct fetch){.left = head->region, .owes_receipt = true};
	return 0;
}

/* Between requests, the descriptor is readable whenever a socket's would be. */
static void settle(struct served *self)
{
	struct pair *pair = &self->pair;

	LOCKED(&pair->mutex);
	self->awaited = NEWS_MESSAGE;
	if (pair->first_arrival || pair->error)
		served_wake(pair, NEWS_MESSAGE);
	else
		set_signal(self, SIGNAL_WRITABLE);
}

static int served_send(struct link *link, const struct frame *frames, size_t count,
		       struct waiter *waiter)
{
	int error = 0;

	for (size_t i = 0; !error && i < count; i++)
		error = pair_deliver(pair_of(link), &(struct head){.frame = frames[i]}, waiter);
	settle(served_of(pair_of(link)));
	return error;
}

static int place(struct served *self, struct payload *payload, struct waiter *waiter)
{
	struct pair *pair = &self->pair;
	struct region part = self->room;
	int error = 0;

	while (!error && payload->length) {
		struct buffer *buffer;

		error = pair_await(pair,
				   max((uint64_t)pair->posted, (uint64_t)PIECES_AHEAD) -
					   PIECES_AHEAD,
				   waiter)
				?: pair_take_buffer(pair, &self->hub->pieces, &buffer, waiter);
		if (error)
			break;
		part.length = (uint32_t)min(payload->length, self->piece_size);
		error = payload_take(payload, buffer->data, part.length);
		if (error)
			buffer_give(buffer);
		else
			error = pair_post(pair, IBV_WR_RDMA_WRITE, buffer, part, waiter);
		part.address += part.length;
	}
	return error;
}

static int served_flush(struct link *link)
{
	struct pair *pair = pair_of(link);
	struct served *self = served_of(pair);
	struct waiter waiter = waiter_for(DEVICE_PATIENCE);
	int error;

	while ((error = pair_send(pair, &self->departure, &waiter)) == -EAGAIN)
		if (pair_wait(pair, NULL) == -EAGAIN &&
		    park(self, NEWS_RECEIPT, SIGNAL_NOT_WRITABLE))
			return -EINPROGRESS;
	free(self->backlog);
	self->backlog = NULL;
	settle(self);
	return error;
}

static int keep_backlog(struct served *self)
{
	struct iovec *parts = self->departure.parts;
	char *at = self->backlog = malloc(parts[1].iov_len + parts[2].iov_len + 1);

	if (!at)
		return -ENOMEM;
	for (size_t i = 1; i <= 2; at += parts[i++].iov_len)
		if (parts[i].iov_len)
			parts[i].iov_base = memcpy(at, parts[i].iov_base, parts[i].iov_len);
	return served_flush(&self->pair.link);
}

static int served_reply(struct link *link, const struct frame *frame, struct payload *payload)
{
	struct pair *pair = pair_of(link);
	struct served *self = served_of(pair);
	struct waiter waiter = waiter_for(DEVICE_PATIENCE);
	struct waiter brief = waiter_for(REPLY_PATIENCE);
	struct head head = {.frame = *frame};

	head.frame.bulk_length = (uint32_t)payload->length;
	if (payload->length > MESSAGE_SIZE && payload->length <= self->room.length)
		head.route = ROUTE_PLACED;

	int error = fetch_finish(self)
			    ?: head.route == ROUTE_PLACED ? place(self, payload, &waiter)
							  : payload_flatten(payload);

	self->room = (struct region){0};
	if (error)
		return error;
	head.frame.bulk = payload->data;
	departure_start(&self->departure, &head);
	while ((error = pair_send(pair, &self->departure, &waiter)) == -EAGAIN)
		if (pair_wait(pair, &brief))
			return keep_backlog(self);
	settle(self);
	return error;
}

static bool served_is_quiet(struct link *link)
{
	struct pair *pair = pair_of(link);

	hub_poll(served_of(pair)->hub, true);
	return pair_is_quiet(pair);
}

static bool served_has_ended(struct link *link)
{
	return pair_of(link)->error;
}

static void served_sever(struct link *link)
{
	pair_fail(pair_of(link), -ECONNRESET);
}

/* The descriptor goes now, so that no epoll set hears of it again. */
static void served_close(struct link *link)
{
	struct served *self = served_of(pair_of(link));

	{
		LOCKED(&self->pair.mutex);
		self->awaited = 0;
		close(take_fd(&link->fd));
	}
	self->retire(self);
}

static const struct link_ops served_link_ops = {
	.send = served_send,
	.reply = served_reply,
	.flush = served_flush,
	.receive = served_receive,
	.receive_bulk = served_receive_bulk,
	.receive_piece = served_receive_piece,
	.is_quiet = served_is_quiet,
	.has_ended = served_has_ended,
	.peer = pair_peer,
	.origin = pair_origin,
	.sever = served_sever,
	.close = served_close,
};

static const struct pair_ops served_pair_ops = {
	.poll = served_poll,
	.sleep = served_sleep,
	.wake = served_wake,
	.release = served_release,
};

int served_create(struct hub *hub, uint8_t port, struct served **result)
{
	struct served *self = pages_alloc(sizeof(*self));

	if (!self)
		return -ENOMEM;

	struct pair *pair = &self->pair;

	self->hub = hub;
	self->awaited = NEWS_MESSAGE;
	self->piece_size = min(hub->pieces.buffer_size, adapter_transfer_limit(hub->adapter, port));
	pair->link = (struct link){.ops = &served_link_ops, .is_verbs = true};
	pair->link.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	pair->ops = &served_pair_ops;
	pair->adapter = hub->adapter;
	pair->messages = &hub->messages;
	pair->window = hub->window;
	pthread_mutex_init(&pair->mutex, NULL);

	int error = pair->link.fd < 0 ? -errno : self->piece_size < MESSAGE_SIZE ? -ENETDOWN : 0;

	error = error ?: pair_create(pair, hub->domain, hub->completions, hub->receives, 0);
	if (error) {
		served_destroy(self);
		return error;
	}
	self->number = pair->queue_pair->qp_num;
	*result = self;

	LOCKED(&hub->mutex);
	HASH_ADD(hh, hub->links, number, sizeof(self->number), self);
	return 0;
}

void served_destroy(struct served *self)
{
	struct hub *hub = self->hub;

	if (self->pair.queue_pair) {
		/* Some devices drop a queue pair's completions with it, and some leave them. */
		hub_poll(hub, true);
		{
			LOCKED(&hub->mutex);
			HASH_DEL(hub->links, self);
		}
		ibv.destroy_qp(self->pair.queue_pair);
		hub_poll(hub, true);
	}
	pair_release_all(&self->pair);
	fetch_release(&self->fetch);
	free(self->backlog);
	close_at_exit(&self->pair.link.fd);
	pages_free(self, sizeof(*self));
}

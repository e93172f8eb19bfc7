/*
 * A client's link. It has queues and a protection domain of its own, and no thread: its user polls.
 *
 * libibverbs calls malloc or free to make or end anything, even a registration. Where a guest may
 * not (see guest_may_allocate()), data goes in messages, and what should end is left.
 */
#include <fcntl.h>
#include <poll.h>

#include "core/pages.h"
#include "core/verbs/budget.h"
#include "core/verbs/hush.h"
#include "core/verbs/rooms.h"
#include "core/verbs/route.h"

#define WINDOW 16
#define SEND_BUFFERS 12

/* A server that has been silent for so long is probed. */
#define PROBE_PERIOD (5 * NS_PER_SECOND)

struct client_link {
	struct route route;
	pid_t maker;
	bool guest;
	struct ibv_pd *domain;
	struct ibv_comp_channel *channel;
	struct lodging channel_lodging;
	struct ibv_cq *completions;
	bool is_armed;
	struct pool pool;

	bool has_regions; /* the device can move the largest bulk data at once */
	struct hush hush; /* on while a guest has lent memory */
	struct ibv_mr *offered;
	struct rooms rooms;
	struct room *landed; /* holds the current frame's bulk data */
	size_t landed_at, landed_end;

	struct pair pair;
};

static struct client_link *client_of(struct pair *pair)
{
	return container_of(pair, struct client_link, pair);
}

static bool may_allocate(struct client_link *self)
{
	return !self->guest || hush_holds(&self->hush) || guest_may_allocate();
}

static bool may_register(struct client_link *self, size_t length)
{
	return length >= REGION_MIN && self->has_regions && may_allocate(self) &&
	       adapter_is_whole(self->pair.adapter);
}

/* Comes before the caller's own memory is registered, and says whether it may be. */
static bool begin_loan(struct client_link *self)
{
	if (!self->guest)
		return true;
	if (!hush_is_welcome())
		return false;
	hush_begin(&self->hush);
	return true;
}

/* After an error this is left to client_close(), so that no handler finds a broken link. */
static void end_loans(struct client_link *self)
{
	if (self->hush.is_on && !self->offered && !rooms_are_lent(&self->rooms))
		hush_end(&self->hush);
}

static void post_receive(struct pair *pair, struct buffer *buffer)
{
	struct ibv_sge part = {(uintptr_t)buffer->data, MESSAGE_SIZE, buffer->key};
	struct ibv_recv_wr request = {.wr_id = (uintptr_t)buffer, .sg_list = &part, .num_sge = 1};
	struct ibv_recv_wr *refused;

	if (!pair->error && ibv_post_recv(pair->queue_pair, &request, &refused))
		pair_fail(pair, -ECONNABORTED);
}

static void client_poll(struct pair *pair)
{
	struct ibv_wc batch[8];
	int count;

	do {
		count = ibv_poll_cq(client_of(pair)->completions, ARRAY_SIZE(batch), batch);
		for (struct ibv_wc *done = batch; done < batch + max(count, 0); done++) {
			if (done->wr_id == NO_RECEIVE || done->status != IBV_WC_SUCCESS) {
				pair_completed(pair, done);
				continue;
			}

			struct buffer *message = buffer_of(done);

			message->length = done->byte_len;
			if (!pair_arrived(pair, message))
				post_receive(pair, message);
		}
	} while (count == ARRAY_SIZE(batch));
	if (count < 0)
		pair_fail(pair, -ECONNABORTED);
}

/* Fails the link if the server has ended it, or the program has taken its descriptor. */
static void check_route(struct client_link *self)
{
	struct pollfd ended = {.fd = self->route.channel.fd, .events = POLLIN};

	if (!lodging_holds(&self->route.channel) || !adapter_is_whole(self->pair.adapter))
		pair_fail(&self->pair, -ECONNABORTED);
	else if (poll(&ended, 1, 0) > 0)
		pair_fail(&self->pair, -ECONNRESET);
}

static bool has_descriptors(struct client_link *self)
{
	return lodging_holds(&self->route.channel) && lodging_holds(&self->channel_lodging) &&
	       adapter_is_whole(self->pair.adapter);
}

/*
 * A guest looks to its descriptors at every tick, and to the signals that it holds back. Memory
 * can't be taken back from a request, so for a handler to run the link must go.
 */
static int client_sleep(struct pair *pair, struct waiter *waiter)
{
	struct client_link *self = client_of(pair);
	struct pollfd watched[] = {{.fd = self->channel->fd, .events = POLLIN},
				   {.fd = self->route.channel.fd, .events = POLLIN}};
	uint64_t probe_at = clock_now() + PROBE_PERIOD;
	struct ibv_cq *queue;
	void *context;
	int ready = 0;

	while (has_descriptors(self)) {
		/* What completed before this raises no event, so the caller polls once more. */
		if (!self->is_armed) {
			self->is_armed = ibv_req_notify_cq(self->completions, false) == 0;
			return self->is_armed ? 0 : pair_fail(pair, -ECONNABORTED);
		}
		if (watched[0].revents && ibv.get_cq_event(self->channel, &queue, &context) == 0) {
			ibv.ack_cq_events(queue, 1);
			self->is_armed = false;
			return 0;
		}
		if (ready)
			pair_fail(pair, -ECONNRESET);
		if (pair->error)
			return 0;
		if (clock_now() >= probe_at) {
			pair_probe(pair);
			return 0;
		}
		ready = wait_a_tick(watched, ARRAY_SIZE(watched), waiter);
		if (ready < 0)
			return ready;
		if (!ready && hush_must_end(&self->hush, waiter))
			break;
	}
	return pair_fail(pair, -ECONNABORTED);
}

/* The server reads the caller's own buffer, which is registered for just that long. */
static int offer(struct client_link *self, struct head *head, struct waiter *waiter)
{
	struct pair *pair = &self->pair;

	head->route = ROUTE_FETCH;
	head->region = (struct region){(uintptr_t)head->frame.bulk, self->offered->rkey,
				       head->frame.bulk_length};
	pair->is_fetched = false;

	int error = pair_deliver(pair, head, waiter);

	while (!error && !pair->is_fetched)
		error = pair_wait(pair, waiter);
	if (!adapter_is_whole(pair->adapter) || budget_deregister(&self->offered))
		return pair_fail(pair, -ECONNABORTED);
	return error;
}

static int send_frame(struct client_link *self, const struct frame *frame, struct waiter *waiter)
{
	struct head head = {.frame = *frame};

	if (frame->bulk_length && !frame->bulk)
		return -EFAULT;
	if (waiter && may_register(self, frame->bulk_length) && begin_loan(self) &&
	    (self->offered = budget_register(self->domain, (void *)frame->bulk, frame->bulk_length,
					     IBV_ACCESS_REMOTE_READ)))
		return offer(self, &head, waiter);
	if (may_register(self, frame->reply_room)) {
		if (frame->reply_place && !begin_loan(self))
			head.frame.reply_place = NULL;
		if (rooms_offer(&self->rooms, self->domain, &head.frame, &head.region))
			head.route = ROUTE_ROOM;
	}
	end_loans(self);
	return pair_deliver(&self->pair, &head, waiter);
}

/* It returns only when the server's device has it all, since the queue dies with the process. */
static int client_send(struct link *link, const struct frame *frames, size_t count,
		       struct waiter *waiter)
{
	struct pair *pair = pair_of(link);
	struct client_link *self = client_of(pair);
	struct waiter own = waiter_for(DEVICE_PATIENCE);
	int error = lodging_holds(&self->route.channel) ? pair->error : -ECONNABORTED;

	for (size_t i = 0; !error && i < count; i++)
		error = send_frame(self, &frames[i], waiter);
	error = error ?: pair_await(pair, pair->posted, waiter ?: &own);

	/* A server that answers and hangs up at once can be quicker than the acknowledgement. */
	if (error && !(error == -ECONNRESET && pair->first_arrival))
		return error;
	end_loans(self);
	return 0;
}

static void leave_room(struct client_link *self)
{
	if (self->landed)
		self->landed->is_taken = false;
	self->landed = NULL;
}

static int client_receive(struct link *link, struct frame *frame, struct waiter *waiter)
{
	struct pair *pair = pair_of(link);
	struct client_link *self = client_of(pair);
	const struct head *head = &pair->assembly.head;

	leave_room(self);

	int error = pair_receive(pair, waiter);

	if (error == -EAGAIN) {
		check_route(self);
		error = pair_receive(pair, NULL);
	}
	if (error)
		return error;

	struct room *room = rooms_find(&self->rooms, head->frame.id);

	*frame = head->frame;
	if (room && may_allocate(self) && (!adapter_is_whole(pair->adapter) || room_lock(room)))
		return -ECONNABORTED;
	end_loans(self);
	self->landed = room;
	if (head->route == ROUTE_MESSAGES) {
		leave_room(self);
		return 0;
	}
	self->landed_at = 0;
	self->landed_end = frame->bulk_length;
	return head->route == ROUTE_PLACED && room && frame->bulk_length <= room->length ? 0
											 : -EPROTO;
}

static int client_receive_bulk(struct link *link, void *buffer, size_t length,
			       struct waiter *waiter)
{
	struct client_link *self = client_of(pair_of(link));

	if (!self->landed)
		return pair_receive_bulk(&self->pair, buffer, length, waiter);
	if (length > self->landed_end - self->landed_at)
		return -EPROTO;

	const char *data = self->landed->place + self->landed_at;

	if (buffer && buffer != data)
		memmove(buffer, data, length);
	self->landed_at += length;
	if (self->landed_at == self->landed_end)
		leave_room(self);
	return 0;
}

static bool client_is_quiet(struct link *link)
{
	check_route(client_of(pair_of(link)));
	client_poll(pair_of(link));
	return pair_is_quiet(pair_of(link));
}

static void client_sever(struct link *link)
{
	pair_fail(pair_of(link), -ECONNRESET);
	route_disconnect(&client_of(pair_of(link))->route);
}

/* The queue pair goes first, after which the server can reach nothing. */
static void destroy_queues(struct client_link *self)
{
	if (self->pair.queue_pair)
		ibv.destroy_qp(self->pair.queue_pair);
	budget_deregister(&self->offered);
	if (self->completions)
		ibv.destroy_cq(self->completions);
	if (self->channel && !lodging_holds(&self->channel_lodging))
		self->channel->fd = -1;
	if (self->channel && ibv.destroy_comp_channel(self->channel) == 0)
		self->channel_lodging.fd = -1;
}

/* A forked child only closes its copies of the descriptors: any verb would act on the parent's. */
static void client_close(struct link *link)
{
	struct client_link *self = client_of(pair_of(link));
	struct adapter *adapter = self->pair.adapter;
	struct hush hush = self->hush;
	bool is_own = self->maker == getpid();
	bool may_end = is_own && adapter && may_allocate(self);
	bool is_whole = may_end && adapter_is_whole(adapter);

	if (is_own)
		route_disconnect(&self->route);
	if (is_whole)
		destroy_queues(self);
	else if (is_own)
		budget_forfeit(self->pool.count * self->pool.buffer_size);
	rooms_free(&self->rooms, is_whole);
	pool_end(&self->pool, is_whole);
	if (is_whole && self->domain)
		ibv.dealloc_pd(self->domain);
	lodging_end(&self->channel_lodging);
	route_close(&self->route);
	if (may_end)
		adapter_put(adapter);
	else if (!is_own)
		adapter_disown(adapter);
	pages_free(self, sizeof(*self));
	hush_end(&hush);
}

/* It has no use for the calls that only a server makes. */
static const struct link_ops client_link_ops = {
	.send = client_send,
	.receive = client_receive,
	.receive_bulk = client_receive_bulk,
	.is_quiet = client_is_quiet,
	.peer = pair_peer,
	.origin = pair_origin,
	.sever = client_sever,
	.close = client_close,
};

static const struct pair_ops client_pair_ops = {
	.poll = client_poll,
	.sleep = client_sleep,
	.release = post_receive,
};

static int create_queues(struct client_link *self)
{
	struct pair *pair = &self->pair;
	struct ibv_context *context = pair->adapter->context;
	const struct ibv_device_attr *limits = &pair->adapter->limits;
	int receives = min(WINDOW + RECEIPTS_MAX, min(limits->max_qp_wr, limits->max_cqe / 2));
	int buffers = receives + min(SEND_BUFFERS, receives);

	if (receives < RECEIPTS_MAX + 2)
		return VERBS_NO_DRIVER;
	pair->window = (unsigned)receives - RECEIPTS_MAX;
	if (!(self->domain = ibv.alloc_pd(context)) ||
	    !(self->channel = ibv.create_comp_channel(context)))
		return library_failure();
	fcntl(self->channel->fd, F_SETFL, O_NONBLOCK);

	int error = lodging_begin(&self->channel_lodging, &self->channel->fd, self->guest);

	if (error)
		return error;
	self->completions = ibv.create_cq(context, buffers, NULL, self->channel,
					  self->maker % max(context->num_comp_vectors, 1));
	if (!self->completions)
		return library_failure();
	self->pool = (struct pool){self->domain, MESSAGE_SIZE, .per_slab = (unsigned)buffers,
				   .limit = (unsigned)buffers};
	pair->messages = &self->pool;
	error = pool_start(&self->pool)
			?: pair_create(pair, self->domain, self->completions, NULL, receives);
	error = error ?: route_advance(&self->route, pair, IBV_QPS_INIT);
	for (int i = 0; !error && i < receives; i++)
		post_receive(pair, pool_take(&self->pool));
	return error ?: pair->error;
}

int verbs_prepare(bool guest)
{
	return guest && !guest_may_allocate() ? VERBS_NOT_NOW : library_load(guest);
}

int verbs_connect(const struct address *address, bool guest, struct waiter *waiter,
		  struct link **link)
{
	int error = verbs_prepare(guest);

	if (error || address_is_loopback(address))
		return error ?: VERBS_NO_ADDRESS;

	struct client_link *self = pages_alloc(sizeof(*self));

	if (!self)
		return -ENOMEM;

	struct pair *pair = &self->pair;

	self->maker = getpid();
	self->guest = guest;
	self->channel_lodging.fd = -1;
	pair->link = (struct link){.ops = &client_link_ops, .fd = -1, .is_verbs = true};
	pair->ops = &client_pair_ops;
	pair->origin = address->socket;
	pthread_mutex_init(&pair->mutex, NULL);
	error = route_find(&self->route, address, guest, waiter)
			?: adapter_get(self->route.device, guest ? ADAPTER_GUEST : ADAPTER_SHARED,
				       &pair->adapter);
	error = error ?: create_queues(self) ?: route_connect(&self->route, pair, waiter);
	if (error) {
		client_close(&pair->link);
		return error;
	}
	self->has_regions =
		pair->adapter->limits.max_qp_rd_atom > 0 &&
		adapter_transfer_limit(pair->adapter, self->route.port) >= FRAME_BULK_MAX;
	*link = &pair->link;
	return 0;
}

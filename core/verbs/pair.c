/* The queue pair: making it, posting to it, and hearing from it. */
#include "core/verbs/pair.h"

/* No attribute tells how much a device takes inline, so ever less is asked for. */
#define INLINE_WANTED 256

/* rdma_cm would have a sender pause for 655 ms when the shared queue is empty. This is 0.64 ms. */
#define NOT_READY_PAUSE 12

int pair_create(struct pair *pair, struct ibv_pd *domain, struct ibv_cq *completions,
		struct ibv_srq *shared, unsigned receives)
{
	pair->depth = (unsigned)min(PAIR_DEPTH, pair->adapter->limits.max_qp_wr);
	for (unsigned wanted = INLINE_WANTED;; wanted = wanted > 32 ? wanted / 2 : 0) {
		struct ibv_qp_init_attr attributes = {
			.qp_context = pair,
			.send_cq = completions,
			.recv_cq = completions,
			.srq = shared,
			.cap = {.max_send_wr = pair->depth,
				.max_recv_wr = receives,
				.max_send_sge = 1,
				.max_recv_sge = !shared,
				.max_inline_data = wanted},
			.qp_type = IBV_QPT_RC,
			.sq_sig_all = true,
		};

		pair->queue_pair = ibv.create_qp(domain, &attributes);
		pair->inline_max = attributes.cap.max_inline_data;
		if (pair->queue_pair)
			return 0;
		if (!wanted)
			return library_failure();
	}
}

int pair_advance(struct pair *pair, struct ibv_qp_attr *attributes, int mask, uint8_t reads)
{
	bool is_server = pair->queue_pair->srq;

	/* A server has no region to write to, but even an empty probe needs the right. */
	attributes->qp_access_flags =
		IBV_ACCESS_REMOTE_WRITE | (is_server ? 0 : IBV_ACCESS_REMOTE_READ);
	attributes->max_rd_atomic = is_server ? reads : 0;
	attributes->max_dest_rd_atomic = is_server ? 0 : reads;
	attributes->min_rnr_timer = NOT_READY_PAUSE;
	attributes->retry_cnt = RETRY_FOR_EVER - 1;

	/* A client always has room for what its credits allow; one that has not is dropped. */
	attributes->rnr_retry = is_server ? RETRY_FOR_EVER - 1 : RETRY_FOR_EVER;
	return -ibv.modify_qp(pair->queue_pair, attributes, mask);
}

/* The caller holds the mutex. */
static void announce(struct pair *pair, enum news news)
{
	pair->news++;
	if (pair->ops->wake)
		pair->ops->wake(pair, news);
}

int pair_fail(struct pair *pair, int error)
{
	LOCKED(&pair->mutex);
	if (!pair->error) {
		pair->error = error;
		announce(pair, NEWS_ANY);
	}
	return pair->error;
}

/* Requests complete in the order in which they were posted. None counts after one has failed. */
void pair_completed(struct pair *pair, const struct ibv_wc *completion)
{
	if (completion->status != IBV_WC_SUCCESS) {
		pair_fail(pair, -ECONNRESET);
		return;
	}

	LOCKED(&pair->mutex);
	if (pair->completed == pair->posted)
		return;

	struct buffer **held = &pair->in_flight[pair->completed % PAIR_DEPTH];

	if (*held)
		buffer_give(*held);
	*held = NULL;
	pair->completed++;
	announce(pair, NEWS_COMPLETION);
}

bool pair_arrived(struct pair *pair, struct buffer *message)
{
	struct wire wire = wire_over(message->data, message->length);
	struct receipt receipt = receipt_get(&wire);
	bool has_content = wire_left(&wire);

	if (wire.failed || receipt.fetched > 1 ||
	    receipt.credits > pair->their_window - pair->credits ||
	    (has_content && pair->unreturned == pair->window))
		pair_fail(pair, -EPROTO);
	if (pair->error == -EPROTO)
		return false;

	LOCKED(&pair->mutex);
	pair->credits += receipt.credits;
	if (receipt.fetched)
		pair->is_fetched = true;
	if (has_content) {
		message->next = NULL;
		*(pair->first_arrival ? &pair->last_arrival->next : &pair->first_arrival) = message;
		pair->last_arrival = message;
		pair->unreturned++;
	}
	announce(pair, (has_content ? NEWS_MESSAGE : 0) | (receipt.credits ? NEWS_RECEIPT : 0));
	return has_content;
}

static bool take_news(struct pair *pair)
{
	unsigned before = pair->seen;

	pair->seen = pair->news;
	return pair->seen != before;
}

int pair_wait(struct pair *pair, struct waiter *waiter)
{
	struct spin spin = {0};

	for (;;) {
		/* It is read first, so that no message from before the failure is passed over. */
		int error = pair->error;

		if (pair->seen == pair->news)
			pair->ops->poll(pair);
		if (take_news(pair))
			return 0;
		if (error || !waiter)
			return error ?: -EAGAIN;
		error = spin_again(&spin) ? 0 : pair->ops->sleep(pair, waiter);
		if (error)
			return error;
	}
}

int pair_await(struct pair *pair, uint64_t count, struct waiter *waiter)
{
	int error = 0;

	while (!error && pair->completed < count)
		error = pair_wait(pair, waiter);
	return error;
}

int pair_take_buffer(struct pair *pair, struct pool *pool, struct buffer **buffer,
		     struct waiter *waiter)
{
	int error = pair->error;

	while (!error && !(*buffer = pool_take(pool))) {
		if (pair->completed < pair->posted)
			error = pair_wait(pair, waiter);
		else
			error = pair->error ?: wait_for_time(NS_PER_MS, waiter);
	}
	return error;
}

/* Gives -EAGAIN if the queue is full. */
static int try_post(struct pair *pair, enum ibv_wr_opcode opcode, struct buffer *buffer,
		    struct region region)
{
	struct ibv_sge part = {(uintptr_t)buffer->data, region.length, buffer->key};
	bool goes_inline = opcode == IBV_WR_SEND && region.length <= pair->inline_max;
	struct ibv_send_wr request = {
		.wr_id = NO_RECEIVE,
		.sg_list = &part,
		.num_sge = region.length > 0, /* some devices take a length of 0 for 2 GiB */
		.opcode = opcode,
		.send_flags = goes_inline ? IBV_SEND_INLINE : 0,
		.wr.rdma = {region.address, region.key},
	};
	uint64_t number;

	{
		LOCKED(&pair->mutex);
		if (pair->error)
			return pair->error;
		if (pair->posted - pair->completed == pair->depth)
			return -EAGAIN;
		number = pair->posted++;
		pair->in_flight[number % PAIR_DEPTH] = opcode == IBV_WR_RDMA_READ ? NULL : buffer;
		if (!adapter_is_whole(pair->adapter) || adapter_post(pair->queue_pair, &request)) {
			pair->error = -ECONNABORTED; /* it may be queued, so the buffer stays */
			announce(pair, NEWS_ANY);
		}
	}
	return 0;
}

int pair_post(struct pair *pair, enum ibv_wr_opcode opcode, struct buffer *buffer,
	      struct region region, struct waiter *waiter)
{
	int error;

	while ((error = try_post(pair, opcode, buffer, region)) == -EAGAIN &&
	       (error = pair_wait(pair, waiter)) == 0)
		;
	if (error && opcode != IBV_WR_RDMA_READ)
		buffer_give(buffer);
	return error;
}

void pair_probe(struct pair *pair)
{
	struct buffer *buffer = pair->completed == pair->posted ? pool_take(pair->messages) : NULL;

	if (buffer && try_post(pair, IBV_WR_RDMA_WRITE, buffer, (struct region){0}))
		buffer_give(buffer);
}

int pair_peer(UNUSED struct link *link, UNUSED struct credential *credential)
{
	return -EOPNOTSUPP;
}

int pair_origin(struct link *link, struct sockaddr_storage *origin)
{
	*origin = pair_of(link)->origin;
	return 0;
}

void pair_release_all(struct pair *pair)
{
	for (size_t i = 0; i < PAIR_DEPTH; i++)
		if (pair->in_flight[i])
			buffer_give(pair->in_flight[i]);
	if (pair->current)
		pair->ops->release(pair, pair->current);
	while (pair->first_arrival) {
		struct buffer *message = pair->first_arrival;

		pair->first_arrival = message->next;
		pair->ops->release(pair, message);
	}
}

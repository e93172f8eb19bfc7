#include "core/verbs/hub.h"

#include <fcntl.h>
#include <sys/resource.h>

#define WINDOW 64
#define RECEIVES_MAX 512
#define RECEIVES_MIN 64
#define MESSAGES_MAX 8192
#define MESSAGES_PER_SLAB 32
#define PIECE_SIZE (256 * KIB)
#define POOLED_PIECES_MAX 1024

static int post_receive(struct hub *hub, struct buffer *buffer)
{
	struct ibv_sge part = {(uintptr_t)buffer->data, MESSAGE_SIZE, buffer->key};
	struct ibv_recv_wr request = {.wr_id = (uintptr_t)buffer, .sg_list = &part, .num_sge = 1};
	struct ibv_recv_wr *refused;

	return -ibv_post_srq_recv(hub->receives, &request, &refused);
}

/* A small memlock limit is better spent on bulk data. */
static int receives_wanted(const struct ibv_device_attr *limits)
{
	struct rlimit limit = {.rlim_cur = RLIM_INFINITY};

	getrlimit(RLIMIT_MEMLOCK, &limit);

	int affordable = (int)min(limit.rlim_cur / 16 / MESSAGE_SIZE, (rlim_t)RECEIVES_MAX);

	return min(max(affordable, RECEIVES_MIN), min(limits->max_srq_wr, limits->max_cqe / 4));
}

static int create_queues(struct hub *hub)
{
	struct ibv_context *context = hub->adapter->context;
	const struct ibv_device_attr *limits = &hub->adapter->limits;
	int receives = receives_wanted(limits);
	int messages = min(MESSAGES_MAX, limits->max_cqe / 4);
	int pieces = min(POOLED_PIECES_MAX, limits->max_cqe / 4);
	struct ibv_srq_init_attr shared = {.attr = {.max_wr = (uint32_t)receives, .max_sge = 1}};

	if (!limits->max_srq || receives < 2 || limits->max_qp_init_rd_atom < 1)
		return VERBS_NO_SHARED_QUEUE;
	hub->window = (unsigned)min(WINDOW, receives);
	if (!(hub->domain = ibv.alloc_pd(context)) ||
	    !(hub->channel = ibv.create_comp_channel(context)) ||
	    !(hub->completions = ibv.create_cq(context, receives + messages + pieces, NULL,
					       hub->channel, 0)) ||
	    !(hub->receives = ibv.create_srq(hub->domain, &shared)))
		return library_failure();
	fcntl(hub->channel->fd, F_SETFL, O_NONBLOCK);
	fcntl(context->async_fd, F_SETFL, O_NONBLOCK);
	hub->arrivals = (struct pool){hub->domain, MESSAGE_SIZE, .per_slab = (unsigned)receives};
	hub->messages = (struct pool){hub->domain, MESSAGE_SIZE,
				      .per_slab = (unsigned)min(MESSAGES_PER_SLAB, messages),
				      .limit = (unsigned)messages};
	hub->pieces =
		(struct pool){hub->domain, PIECE_SIZE, .per_slab = 1, .limit = (unsigned)pieces};

	int error = pool_start(&hub->arrivals)
			    ?: pool_start(&hub->messages)
			       ?: pool_start(&hub->pieces);

	for (int i = 0; !error && i < receives; i++)
		error = post_receive(hub, pool_take(&hub->arrivals));
	return error;
}

int hub_open(struct device_name device, struct hub **result)
{
	struct hub *hub = calloc(1, sizeof(*hub));

	if (!hub)
		return -ENOMEM;
	pthread_mutex_init(&hub->mutex, NULL);

	int error = adapter_get(device, ADAPTER_ALONE, &hub->adapter) ?: create_queues(hub);

	if (error)
		hub_close(hub);
	else
		*result = hub;
	return error;
}

void hub_close(struct hub *hub)
{
	if (hub->receives)
		ibv.destroy_srq(hub->receives);
	if (hub->completions)
		ibv.destroy_cq(hub->completions);
	if (hub->channel)
		ibv.destroy_comp_channel(hub->channel);
	pool_end(&hub->arrivals, true);
	pool_end(&hub->messages, true);
	pool_end(&hub->pieces, true);
	if (hub->domain)
		ibv.dealloc_pd(hub->domain);
	if (hub->adapter)
		adapter_put(hub->adapter);
	free(hub);
}

static void hand_over(struct pair *pair, const char *data, uint32_t length)
{
	struct buffer *copy = malloc(sizeof(*copy) + length);

	if (!copy) {
		pair_fail(pair, -ENOMEM);
		return;
	}
	*copy = (struct buffer){.data = memcpy(copy + 1, data, length), .length = length};
	if (!pair_arrived(pair, copy))
		free(copy);
}

/* Of a failed completion, only the id, the status and the queue pair's number are valid. */
static void dispatch(struct hub *hub, const struct ibv_wc *done)
{
	struct served *served;

	HASH_FIND(hh, hub->links, &done->qp_num, sizeof(done->qp_num), served);
	if (served && (done->wr_id == NO_RECEIVE || done->status != IBV_WC_SUCCESS))
		pair_completed(&served->pair, done);
	else if (served)
		hand_over(&served->pair, buffer_of(done)->data, done->byte_len);
	if (done->wr_id != NO_RECEIVE)
		post_receive(hub, buffer_of(done));
}

void hub_poll(struct hub *hub, bool surely)
{
	struct ibv_wc batch[32];
	int count;

	if (surely ? pthread_mutex_lock(&hub->mutex) : pthread_mutex_trylock(&hub->mutex))
		return;

	/* Enough for all that was there at the start, even if more keeps coming. */
	int budget = surely ? hub->completions->cqe : 1;

	do {
		count = ibv_poll_cq(hub->completions, ARRAY_SIZE(batch), batch);
		for (int i = 0; i < count; i++)
			dispatch(hub, &batch[i]);
		if (count > 0)
			hub->activity++;
	} while (count == ARRAY_SIZE(batch) && (budget -= count) > 0);
	pthread_mutex_unlock(&hub->mutex);
}

static void fail_all(struct hub *hub)
{
	LOCKED(&hub->mutex);
	for (struct served *served = hub->links; served; served = served->hh.next)
		pair_fail(&served->pair, -ECONNABORTED);
}

static void take_async_event(struct hub *hub, const struct ibv_async_event *event)
{
	switch (event->event_type) {
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		served_of(event->element.qp->qp_context)->is_drained = true;
		/* fall through */
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
		hub_poll(hub, true);
		pair_fail(event->element.qp->qp_context, -ECONNRESET);
		break;
	case IBV_EVENT_CQ_ERR:
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_DEVICE_FATAL:
		hub->is_broken = true;
		fail_all(hub);
		break;
	default:
		break;
	}
}

void hub_take_events(struct hub *hub)
{
	struct ibv_async_event event;
	struct ibv_cq *queue;
	void *context;

	while (ibv.get_cq_event(hub->channel, &queue, &context) == 0) {
		ibv.ack_cq_events(queue, 1);
		hub->is_armed = false;
	}
	while (ibv.get_async_event(hub->adapter->context, &event) == 0) {
		take_async_event(hub, &event);
		ibv.ack_async_event(&event);
	}
	if (errno != EAGAIN && errno != EINTR && !hub->is_broken) { /* the device was removed */
		hub->is_broken = true;
		fail_all(hub);
	}
}

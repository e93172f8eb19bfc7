/*
 * Where a server takes in clients by verbs. Its one thread answers rdma_cm, ends the links that
 * were closed, and polls the hubs for the links that nobody is waiting on. The kernel takes
 * rdma_cm's commands only from the identity that opened it, which a worker would not keep.
 */
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <utlist.h>

#include "core/verbs/hub.h"

#define HUBS_MAX 16

/* A client that has been silent for so long is probed. */
#define PROBE_PERIOD (15 * NS_PER_SECOND)

/* How long a closed link has for its last messages, and then the device for its last receive. */
#define CLOSING_LIMIT NS_PER_SECOND
#define DRAINING_LIMIT (200 * NS_PER_MS)

/* While it has links to end, or completions keep coming, the thread looks up so often. */
#define CHORE_PERIOD (2 * NS_PER_MS)

/* The server hears of one rejected client in so long. */
#define REJECTION_PERIOD (10 * NS_PER_SECOND)

struct porch {
	struct rdma_event_channel *channel;
	struct rdma_cm_id *id;
	struct hub *hubs;
	struct served *ending;
	uint64_t probe_at, tell_at;
	pthread_t thread;
	bool has_thread;
	atomic_bool stopping;
	int bell;    /* an eventfd, for the thread */
	int arrived; /* another, for the server */

	pthread_mutex_t mutex;
	struct served *waiting; /* to be accepted */
	struct served *closed;
	int rejection; /* its cause, for accept() to give */
};

static int find_hub(struct porch *porch, struct ibv_device *device, struct hub **result)
{
	struct device_name name = {ibv.get_device_guid(device), ibv.get_device_index(device)};
	size_t count = 0;

	for (*result = porch->hubs; *result; *result = (*result)->next, count++)
		if (!(*result)->is_broken && (*result)->adapter->name.guid == name.guid &&
		    (*result)->adapter->name.index == name.index)
			return 0;

	int error = count < HUBS_MAX ? hub_open(name, result) : -EMFILE;

	if (!error)
		LL_PREPEND(porch->hubs, *result);
	return error;
}

static void retire(struct served *served)
{
	struct porch *porch = served->owner;

	LOCKED(&porch->mutex);
	DL_APPEND(porch->closed, served);
	eventfd_write(porch->bell, 1);
}

static int advance(struct served *served, enum ibv_qp_state state, uint8_t reads)
{
	struct ibv_qp_attr attributes = {.qp_state = state};
	int mask;

	if (rdma.init_qp_attr(served->id, &attributes, &mask))
		return -errno;
	return pair_advance(&served->pair, &attributes, mask, reads);
}

static int admit(struct served *served, const struct rdma_conn_param *theirs)
{
	uint8_t terms[TERMS_SIZE];
	uint8_t reads = (uint8_t)min(min((int)theirs->initiator_depth, RDMA_READS_MAX),
				     served->hub->adapter->limits.max_qp_init_rd_atom);
	struct rdma_conn_param ours = {
		.private_data = terms,
		.private_data_len = sizeof(terms),
		.initiator_depth = reads,
		.rnr_retry_count = RETRY_FOR_EVER,
		.srq = true,
		.qp_num = served->number,
	};
	int error = advance(served, IBV_QPS_INIT, reads) ?: advance(served, IBV_QPS_RTR, reads);

	terms_put(terms, served->pair.window);
	error = error ?: advance(served, IBV_QPS_RTS, reads);
	return error ?: (rdma.accept(served->id, &ours) ? -errno : 0);
}

static int take_request(struct porch *porch, const struct rdma_cm_event *event)
{
	const struct rdma_conn_param *theirs = &event->param.conn;
	int window = terms_get(theirs->private_data, theirs->private_data_len);
	struct served *served;
	struct hub *hub;
	int error = window < 0 ? window : find_hub(porch, event->id->verbs->device, &hub);

	error = error ?: served_create(hub, event->id->port_num, &served);
	if (error)
		return error;
	served->id = event->id;
	served->owner = porch;
	served->retire = retire;
	served->pair.origin = event->id->route.addr.dst_storage;
	served->pair.credits = served->pair.their_window = (unsigned)window;
	error = admit(served, theirs);
	if (error)
		served_destroy(served);
	else
		event->id->context = served;
	return error;
}

static void take_link_event(struct porch *porch, struct served *served,
			    enum rdma_cm_event_type type)
{
	if (type == RDMA_CM_EVENT_ESTABLISHED && served->stage == SERVED_CONNECTING) {
		served->stage = SERVED_OPEN;

		LOCKED(&porch->mutex);
		DL_APPEND(porch->waiting, served);
		eventfd_write(porch->arrived, 1);
		return;
	}

	/* What a client sent before it died was promised to its program, and comes first. */
	hub_poll(served->hub, true);
	pair_fail(&served->pair, -ECONNRESET);
	if (served->stage == SERVED_CONNECTING) {
		served->stage = SERVED_OPEN;
		retire(served);
	}
}

static void tell_of_rejection(struct porch *porch, int error)
{
	if (clock_now() < porch->tell_at)
		return;
	porch->tell_at = clock_now() + REJECTION_PERIOD;

	LOCKED(&porch->mutex);
	porch->rejection = error;
	eventfd_write(porch->arrived, 1);
}

static void take_events(struct porch *porch)
{
	struct rdma_cm_event *event;

	while (rdma.get_cm_event(porch->channel, &event) == 0) {
		struct rdma_cm_id *id = event->id;
		bool is_request = event->event == RDMA_CM_EVENT_CONNECT_REQUEST;
		int error = is_request ? take_request(porch, event) : 0;

		if (!is_request && id->context)
			take_link_event(porch, id->context, event->event);
		rdma.ack_cm_event(event);
		if (error) {
			tell_of_rejection(porch, error);
			rdma.reject(id, NULL, 0);
			rdma.destroy_id(id);
		}
	}
}

static void destroy(struct served *served)
{
	struct rdma_cm_id *id = served->id;

	served_destroy(served);
	rdma.destroy_id(id);
}

/* Returns whether it may be destroyed. Any sooner, the shared queue could lose a receive. */
static bool wind_down(struct served *served, uint64_t now)
{
	struct pair *pair = &served->pair;

	if (served->stage == SERVED_OPEN) {
		served->stage = SERVED_CLOSING;
		served->stage_limit = now + CLOSING_LIMIT;
	}
	if (served->stage == SERVED_CLOSING &&
	    (pair->error || pair->completed == pair->posted || now >= served->stage_limit)) {
		pair_fail(pair, -ECONNRESET);
		ibv.modify_qp(pair->queue_pair, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR},
			      IBV_QP_STATE);
		rdma.disconnect(served->id);
		served->stage = SERVED_DRAINING;
		served->stage_limit = now + DRAINING_LIMIT;
	}
	return served->stage == SERVED_DRAINING &&
	       (served->is_drained || now >= served->stage_limit);
}

static void end_links(struct porch *porch, uint64_t now)
{
	struct served *served, *next;

	{
		LOCKED(&porch->mutex);
		DL_CONCAT(porch->ending, porch->closed);
		porch->closed = NULL;
	}
	DL_FOREACH_SAFE(porch->ending, served, next) {
		if (!wind_down(served, now))
			continue;
		DL_DELETE(porch->ending, served);
		destroy(served);
	}
}

/* A node that loses power says nothing. */
static void probe_silent_links(struct hub *hub)
{
	for (struct served *served = hub->links; served; served = served->hh.next) {
		if (served->stage == SERVED_OPEN && served->news_at_probe == served->pair.news)
			pair_probe(&served->pair);
		served->news_at_probe = served->pair.news;
	}
}

static void tend_hubs(struct porch *porch, uint64_t now)
{
	struct hub *hub, *next;

	LL_FOREACH_SAFE(porch->hubs, hub, next)
	{
		if (now >= porch->probe_at)
			probe_silent_links(hub);
		if (hub->is_broken && !hub->links) {
			LL_DELETE(porch->hubs, hub);
			hub_close(hub);
		}
	}
	if (now >= porch->probe_at)
		porch->probe_at = now + PROBE_PERIOD;
}

static unsigned poll_hubs(struct porch *porch, bool surely)
{
	unsigned activity = 0;

	for (struct hub *hub = porch->hubs; hub; hub = hub->next) {
		hub_poll(hub, surely);
		activity += hub->activity;
	}
	return activity;
}

/* Polls for as long as completions keep coming. Returns whether they still do. */
static bool spin_on_hubs(struct porch *porch)
{
	uint64_t until = clock_now() + CHORE_PERIOD;
	unsigned before = poll_hubs(porch, false);
	struct spin spin = {0};

	while (spin_again(&spin)) {
		unsigned activity = poll_hubs(porch, false);

		if (activity == before)
			continue;
		if (clock_now() >= until)
			return true;
		before = activity;
		spin = (struct spin){0};
	}
	return false;
}

static void await_events(struct porch *porch, bool is_busy)
{
	struct pollfd watched[2 + 2 * HUBS_MAX] = {{porch->bell, POLLIN, 0},
						   {porch->channel->fd, POLLIN, 0}};
	struct timespec span = clock_timespec(is_busy	      ? 0
					      : porch->ending ? CHORE_PERIOD
							      : PROBE_PERIOD);
	size_t count = 2;
	eventfd_t rung;

	for (struct hub *hub = porch->hubs; hub; hub = hub->next) {
		int channel = hub->is_broken ? -1 : hub->channel->fd;
		int events = hub->is_broken ? -1 : hub->adapter->context->async_fd;

		/* What completed before this raises no event. */
		if (!is_busy && !hub->is_armed) {
			hub->is_armed = ibv_req_notify_cq(hub->completions, false) == 0;
			hub_poll(hub, true);
		}
		watched[count++] = (struct pollfd){channel, POLLIN, 0};
		watched[count++] = (struct pollfd){events, POLLIN, 0};
	}
	if (ppoll(watched, count, &span, NULL) <= 0)
		return;
	count = 2;
	for (struct hub *hub = porch->hubs; hub; hub = hub->next, count += 2)
		if (watched[count].revents || watched[count + 1].revents)
			hub_take_events(hub);
	if (watched[0].revents)
		eventfd_read(porch->bell, &rung);
	if (watched[1].revents)
		take_events(porch);
}

static void *keep_porch(void *argument)
{
	struct porch *porch = argument;

	for (bool is_last = false; !is_last || porch->ending;) {
		await_events(porch, spin_on_hubs(porch));
		is_last = porch->stopping;
		end_links(porch, clock_now());
		tend_hubs(porch, clock_now());
	}
	return NULL;
}

static int accept_link(struct listener *listener, struct link **link)
{
	struct porch *porch = listener->state;
	eventfd_t count;

	LOCKED(&porch->mutex);
	struct served *served = porch->waiting;

	if (!served) {
		int error = porch->rejection ?: -EAGAIN;

		porch->rejection = 0;
		eventfd_read(porch->arrived, &count);
		return error;
	}
	DL_DELETE(porch->waiting, served);
	*link = &served->pair.link;
	return 0;
}

static void close_porch(struct porch *porch)
{
	porch->stopping = true;
	if (porch->has_thread) {
		eventfd_write(porch->bell, 1);
		pthread_join(porch->thread, NULL);
	}
	while (porch->hubs) {
		struct hub *hub = porch->hubs;

		porch->hubs = hub->next;
		while (hub->links)
			destroy(hub->links);
		hub_close(hub);
	}
	if (porch->id)
		rdma.destroy_id(porch->id);
	if (porch->channel)
		rdma.destroy_event_channel(porch->channel);
	close_at_exit(&porch->bell);
	close_at_exit(&porch->arrived);
	free(porch);
}

static void close_listener(struct listener *listener)
{
	close_porch(listener->state);
}

/* Under a wildcard, one usable device is enough. Others get their hubs with their first clients. */
static int find_any_hub(struct porch *porch)
{
	struct ibv_device **devices = ibv.get_device_list(NULL);
	int error = VERBS_NO_DEVICE;
	struct hub *hub;

	if (!devices)
		return error;
	for (struct ibv_device **device = devices; error && *device; device++)
		error = find_hub(porch, *device, &hub);
	ibv.free_device_list(devices);
	return error;
}

static int bind_porch(struct porch *porch, const struct address *address)
{
	struct sockaddr_storage own = address->socket;
	struct hub *hub;

	if (!(porch->channel = rdma.create_event_channel()))
		return errno == ENODEV ? VERBS_NO_DEVICE : VERBS_NO_DRIVER;
	fcntl(porch->channel->fd, F_SETFL, O_NONBLOCK);
	if (rdma.create_id(porch->channel, &porch->id, NULL, RDMA_PS_TCP))
		return -errno;
	if (address_is_loopback(address))
		return VERBS_NO_ADDRESS;
	if (rdma.bind_addr(porch->id, (struct sockaddr *)&own))
		return errno == ENODEV || errno == EADDRNOTAVAIL ? VERBS_NO_ADDRESS : -errno;

	int error = porch->id->verbs ? find_hub(porch, porch->id->verbs->device, &hub)
				     : find_any_hub(porch);

	return error ?: (rdma.listen(porch->id, SOMAXCONN) ? -errno : 0);
}

int verbs_listen(const struct address *address, struct listener *listener)
{
	int error = library_load_for_server();
	struct porch *porch = error ? NULL : calloc(1, sizeof(*porch));

	if (!porch)
		return error ?: -ENOMEM;
	pthread_mutex_init(&porch->mutex, NULL);
	porch->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	porch->arrived = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	error = porch->bell < 0 || porch->arrived < 0 ? -errno : bind_porch(porch, address);
	error = error ?: -pthread_create(&porch->thread, NULL, keep_porch, porch);
	if (error) {
		close_porch(porch);
		return error;
	}
	porch->has_thread = true;
	*listener = (struct listener){.fd = porch->arrived,
				      .accept = accept_link,
				      .close = close_listener,
				      .state = porch};
	return 0;
}

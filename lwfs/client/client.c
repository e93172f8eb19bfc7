#include "lwfs/client/client.h"

#include <errno.h>

#include "core/pages.h"
#include "core/random.h"
#include "lwfs/client/commitment.h"
#include "lwfs/client/dial.h"
#include "lwfs/client/tender.h"
#include "lwfs/pulse.h"

#define DIAL_LIMIT (5 * NS_PER_SECOND)
#define REDIAL_FIRST (5 * NS_PER_MS)
#define REDIAL_LONGEST (250 * NS_PER_MS)

void client_init(struct client *client, const struct client_settings *settings, const char *job)
{
	*client = (struct client){.settings = settings, .outbox.process = (uint32_t)getpid()};
	random_fill(&client->session, sizeof(client->session));
	memcpy(client->job, job, strnlen(job, sizeof(client->job) - 1));
}

void channel_drop(struct channel *channel)
{
	struct link *link = channel->link;

	channel->link = NULL;
	if (link)
		link->ops->close(link);
}

void client_destroy(struct client *client)
{
	for (size_t i = 0; i < SESSION_CHANNELS_MAX; i++) {
		if (!client->channels[i])
			continue;
		channel_drop(client->channels[i]);
		pages_free(client->channels[i], sizeof(struct channel));
		client->channels[i] = NULL;
	}
}

static const struct server_view *view_of(const struct channel *channel)
{
	const struct servers *servers = channel->client->settings->servers;

	return servers ? &servers->views[channel->server] : NULL;
}

static bool was_left(const struct channel *channel)
{
	const struct server_view *view = view_of(channel);

	return view && view->tenancy != channel->tenancy;
}

static void aim(struct channel *channel, unsigned server)
{
	if (channel->server != server || was_left(channel))
		channel_drop(channel);
	channel->server = server;
}

/*
 * The lowest free one that no other server has use for, so that a few connections stay warm and
 * the rest are never made.
 */
static int take_unconnected(struct client *client, unsigned server, struct channel **result,
			    struct waiter *waiter)
{
	uint32_t number = 0;

	for (bool takes_any = false;;) {
		if (!client->taken[number] && !atomic_exchange(&client->taken[number], true)) {
			const struct channel *channel = client->channels[number];

			if (!channel || channel->server == server || !channel->link ||
			    was_left(channel) || takes_any)
				break;
			client->taken[number] = false;
		}
		number = (number + 1) % SESSION_CHANNELS_MAX;
		takes_any |= !number;

		int error = number ? 0 : wait_for_time(NS_PER_MS, waiter);

		if (error)
			return error;
	}

	struct channel *channel = client->channels[number] ?: pages_alloc(sizeof(*channel));

	if (!channel) {
		client->taken[number] = false;
		return -ENOMEM;
	}
	channel->client = client;
	channel->number = number;
	aim(channel, server);
	if (!client->channels[number]) /* others may read it */
		client->channels[number] = channel;
	*result = channel;
	return 0;
}

unsigned client_pick(struct client *client)
{
	const struct client_settings *settings = client->settings;

	if (!settings->servers)
		return 0;
	return settings->pick ? settings->pick(client)
			      : servers_pick(settings->servers, client->home);
}

/* Returns the server for a request that names `site`, or an error. */
static int route(struct client *client, uint64_t site, bool has_token)
{
	const struct servers *servers = client->settings->servers;
	unsigned server = servers ? site_server(servers, site) : 0;

	if (!servers || (server != NO_SERVER && servers->views[server].state != SERVER_AWAY))
		return (int)server;
	if (site && has_token)
		return -ENOTOKEN;
	server = client_pick(client);
	if (server == NO_SERVER)
		return client->settings->patient ? -EIO : -ENOTCONN;
	return (int)server;
}

static void tend(const struct channel *channel, struct waiter *waiter)
{
	struct tender *tender = channel->client->settings->tender;

	if (tender)
		tender_tend(tender, channel->server, waiter);
}

/* What is sent to a silent server could only end in doubt. */
static int check_ready(struct channel *channel, struct waiter *waiter)
{
	const struct client_settings *settings = channel->client->settings;
	const struct server_view *view = view_of(channel);

	if (!view)
		return 0;
	tend(channel, waiter);
	return (settings->servers->is_bound ? view->state == SERVER_UP : view->tenancy != 0)
		       ? 0
		       : -ENOTCONN;
}

static int check_waiting(struct waiter *waiter)
{
	const struct channel *channel = waiter->subject;

	tend(channel, waiter);
	return was_left(channel) ? -ENOTCONN : 0;
}

/* What is watched while a request that can't be repeated is sent, and until it is answered. */
struct commitment {
	const struct channel *channel;
	bool was_signalled; /* kept from the waiter while the server is up */
};

static int check_committed(struct waiter *waiter)
{
	struct commitment *commitment = waiter->subject;

	tend(commitment->channel, waiter);
	commitment->was_signalled |= waiter->signalled;
	waiter->signalled = commitment->was_signalled && !waiter_is_committed(waiter);
	return was_left(commitment->channel) ? -ENOTCONN : 0;
}

bool waiter_is_committed(const struct waiter *waiter)
{
	const struct commitment *commitment = waiter->subject;

	if (waiter->check != check_committed)
		return false;

	/* A process sends its only server no pulses, so that one stays unheard. */
	unsigned state = view_of(commitment->channel)->state;

	return state == SERVER_UP || state == SERVER_UNHEARD;
}

static void unwatch(struct waiter **waiter)
{
	if (*waiter)
		(*waiter)->check = NULL;
}

static struct waiter *watch(struct channel *channel, struct waiter *waiter)
{
	if (!waiter || !channel->client->settings->servers || waiter->check == check_committed)
		return NULL;
	waiter->check = check_waiting;
	waiter->subject = channel;
	return waiter;
}

/* Until the end of the block, a wait ends when the channel's server is left. */
#define WATCHED(channel, waiter)                                                                   \
	__attribute__((cleanup(unwatch), unused)) struct waiter *watched = watch(channel, waiter)

void channel_give(struct channel *channel)
{
	atomic_store_explicit(&channel->client->taken[channel->number], false,
			      memory_order_release);
}

/* It needs no answer: a server that does not take it hangs up. */
static int join(struct channel *channel, const struct hello *hello, struct waiter *waiter)
{
	struct client *client = channel->client;
	struct servers *servers = client->settings->servers;
	uint64_t boot = pulse_digest(hello->boot_id, sizeof(hello->boot_id));
	struct wire wire = wire_over(channel->scratch, sizeof(channel->scratch));

	wire_put64(&wire, channel->tenancy);
	wire_put32(&wire, servers->is_bound ? JOIN_BOUND : 0);
	channel->site = site_at(channel->server, boot);
	client->visited[channel->server / 64] |= UINT64_C(1) << channel->server % 64;
	if (client->settings->tender)
		servers->views[channel->server].boot = boot;

	const struct frame frame = {
		.type = OP_JOIN,
		.flags = FRAME_NO_REPLY,
		.body = channel->scratch,
		.body_length = (uint32_t)wire_used(&wire),
	};

	return channel->link->ops->send(channel->link, &frame, 1, waiter);
}

static int shake_hands(struct channel *channel, struct waiter *waiter)
{
	struct client *client = channel->client;
	const struct client_settings *settings = client->settings;
	struct login login = {
		.session = client->session,
		.channel = channel->number,
		.job = client->job,
		.export = settings->export,
	};
	const struct server_view *view = view_of(channel);
	struct hello hello;

	/* Each tenancy has sessions of its own, so that nothing of an earlier one can come to life.
	 */
	channel->tenancy = view ? view->tenancy : 0;
	for (size_t i = 0; i < sizeof(channel->tenancy); i++)
		login.session.bytes[i] ^= (uint8_t)(channel->tenancy >> 8 * i);
	if (view && !channel->tenancy)
		return -ENOTCONN;

	WATCHED(channel, waiter);
	int error = settings->get_ticket(client, &channel->ticket, waiter);

	if (!error)
		error = dial(view ? &view->address : &settings->address, settings->guest, waiter,
			     &channel->link, &hello);
	if (!error)
		error = log_in(channel->link, &hello, login, &channel->ticket, channel->scratch,
			       waiter, &channel->incarnation);
	error = error ?: outbox_introduce(channel, waiter);
	return error || !view ? error : join(channel, &hello, waiter);
}

static bool is_refusal(int error)
{
	return error == -EKEYREJECTED || error == -EKEYEXPIRED || error == -EPROTONOSUPPORT ||
	       error == -ENOENT || error == -EPERM;
}

/* One attempt. Gives -ENOTCONN if another might succeed. */
static int connect_channel(struct channel *channel, struct waiter *waiter)
{
	uint64_t own_deadline = waiter->deadline;
	struct link *stopgap = channel->link;

	if (stopgap && !link_is_stopgap(stopgap))
		return 0;
	channel->link = NULL;
	waiter->deadline = min(own_deadline ?: UINT64_MAX, clock_now() + DIAL_LIMIT);

	int error = shake_hands(channel, waiter);
	bool out_of_time = error == -ETIMEDOUT && waiter->deadline == own_deadline;

	waiter->deadline = own_deadline;
	if (stopgap) /* only now, so that the session is never without a connection */
		stopgap->ops->close(stopgap);
	if (channel->client->settings->on_connect && error != -EINTR)
		channel->client->settings->on_connect(channel->client, error);
	if (!error)
		return 0;
	channel_drop(channel);
	if (error == -ENXIO) /* this node is not admitted */
		return -EACCES;
	if (error == -EINTR || error == -EACCES || error == -EUSERS || out_of_time)
		return error;
	return is_refusal(error) && channel->client->settings->patient ? -EIO : -ENOTCONN;
}

int channel_take_at(struct client *client, uint64_t site, struct channel **channel,
		    struct waiter *waiter)
{
	int server = route(client, site, true);
	int error = server < 0 ? -ENOTCONN
			       : take_unconnected(client, (unsigned)server, channel, waiter);

	if (error)
		return error;
	error = check_ready(*channel, waiter) ?: connect_channel(*channel, waiter);
	if (error) {
		channel_give(*channel);
		*channel = NULL;
	}
	return error;
}

int channel_take(struct client *client, struct channel **channel, struct waiter *waiter)
{
	return channel_take_at(client, 0, channel, waiter);
}

static void drop_dead(struct channel *channel)
{
	channel_drop(channel);
	if (channel->client->settings->tender)
		tender_doubt(channel->client->settings->tender, channel->server);
}

/* Follows an error of the link. */
static int broken(struct channel *channel, int error, const struct waiter *waiter)
{
	bool out_of_time = waiter && waiter->deadline && clock_now() >= waiter->deadline;

	drop_dead(channel);
	if (error == -EINTR || error == -EFAULT || error == -ESHUTDOWN ||
	    (error == -ETIMEDOUT && out_of_time))
		return error;
	return -ENOTCONN;
}

static int send_numbered(struct channel *channel, const struct request *requests, size_t count,
			 size_t unanswered, uint64_t first_id, struct waiter *waiter)
{
	struct frame batch[1 + count]; /* no larger than need be, for a signal handler's stack */
	struct frame *frames = batch + 1;
	size_t used = 0;

	if (!channel->link)
		return -ENOTCONN;
	if (was_left(channel))
		return broken(channel, -ENOTCONN, waiter);
	for (size_t i = 0; i < count; i++) {
		int error = request_encode(&requests[i], channel->scratch + used,
					   sizeof(channel->scratch) - used, &frames[i]);

		if (error)
			return error;
		used += frames[i].body_length;
		frames[i].id = first_id + i;
		frames[i].reply_place = channel->reply_place;
		frames[i].flags = i < unanswered ? FRAME_NO_REPLY : 0;
	}
	if (count < FRAME_BATCH_MAX &&
	    outbox_take(channel, batch, channel->scratch + used, sizeof(channel->scratch) - used)) {
		frames--;
		count++;
	}

	WATCHED(channel, waiter);
	int error = channel->link->ops->send(channel->link, frames, count, waiter);

	return error ? broken(channel, error, waiter) : 0;
}

int channel_tell(struct channel *channel, const struct request *request, struct waiter *waiter)
{
	tend(channel, waiter);
	return send_numbered(channel, request, 1, 1, 0, waiter);
}

int channel_send(struct channel *channel, const struct request *requests, size_t count,
		 bool answer_all, struct waiter *waiter)
{
	uint64_t first_id = channel->last_id + 1;

	channel->last_id += count;
	tend(channel, waiter);
	return send_numbered(channel, requests, count, answer_all ? 0 : count - 1, first_id,
			     waiter);
}

/* Gives -ESHUTDOWN if the server said that it stopped before it ran the request. */
static int receive_reply(struct channel *channel, enum op op, struct reply *reply, int *status,
			 struct waiter *waiter)
{
	struct frame frame;

	if (!channel->link)
		return -ENOTCONN;

	channel->link->descriptor = reply->descriptor;

	WATCHED(channel, waiter);
	int error = channel->link->ops->receive(channel->link, &frame, waiter);

	channel->link->descriptor = NULL;
	if (error == -EAGAIN)
		return error;
	if (!error && frame.type == OP_GOODBYE)
		error = -ESHUTDOWN;
	if (!error && (frame.type != op || frame.id > channel->last_id))
		error = -EPROTO;
	if (!error)
		error = reply_decode(&frame, reply);
	if (error)
		return broken(channel, error, waiter);
	reply->site = channel->site;
	*status = -(int)frame.status;
	return 0;
}

int channel_receive(struct channel *channel, enum op op, struct reply *reply, int *status,
		    struct waiter *waiter)
{
	int error = receive_reply(channel, op, reply, status, waiter);

	return error == -ESHUTDOWN ? -ENOTCONN : error;
}

int channel_receive_data(struct channel *channel, void *buffer, size_t length,
			 struct waiter *waiter)
{
	WATCHED(channel, waiter);
	int error = channel->link->ops->receive_bulk(channel->link, buffer, length, waiter);

	return error ? broken(channel, error, waiter) : 0;
}

/* One request, over however many connections it takes. */
struct attempt {
	const struct request *request;
	struct reply *reply;
	uint64_t id;
	uint64_t sent_to; /* the incarnation that may have run it, if it is not repeatable */
	int status;
};

/* A process that was idle hears only now that the server is draining. */
static int check_welcome(struct channel *channel, const struct attempt *attempt)
{
	const struct server_view *view = view_of(channel);

	if (!view || !view->is_draining || attempt->request->site || attempt->sent_to)
		return 0;
	return client_pick(channel->client) == channel->server ? 0 : -ENOTCONN;
}

static int exchange(struct channel *channel, struct attempt *attempt, bool once_only,
		    struct waiter *waiter)
{
	const struct request *request = attempt->request;
	struct reply *reply = attempt->reply;

	/* The server may have fetched the data, and run the request, before it could say so. */
	bool may_be_fetched = channel->link->is_verbs && request->data_length;

	channel->reply_place = reply->data;

	int error = send_numbered(channel, request, 1, 0, attempt->id, waiter);

	channel->reply_place = NULL;
	if (once_only && may_be_fetched && (error == -ENOTCONN || error == -EINTR))
		attempt->sent_to = channel->incarnation;
	if (error)
		return error;

	uint64_t sent_earlier = attempt->sent_to;

	attempt->sent_to = once_only ? channel->incarnation : 0;
	error = receive_reply(channel, request->op, reply, &attempt->status, waiter);
	if (error == -ESHUTDOWN) {
		attempt->sent_to = sent_earlier;
		return -ENOTCONN;
	}
	if (error || !reply->data_length)
		return error;
	if (reply->data_length > request->length)
		return broken(channel, -EPROTO, waiter);
	return channel_receive_data(channel, reply->data, reply->data_length, waiter);
}

static int try_once(struct channel *channel, struct attempt *attempt, struct waiter *waiter)
{
	bool once_only = !request_is_repeatable(attempt->request);

	/* Sending into a connection that is already dead would only put its fate in doubt. */
	if (once_only && channel->link && !channel->link->ops->is_quiet(channel->link))
		drop_dead(channel);

	int error = check_ready(channel, waiter) ?: check_welcome(channel, attempt);

	error = error ?: connect_channel(channel, waiter);
	if (error)
		return error;
	if (attempt->sent_to && attempt->sent_to != channel->incarnation)
		return -EIO;
	if (!once_only || !view_of(channel))
		return exchange(channel, attempt, once_only, waiter);

	struct commitment commitment = {.channel = channel};

	waiter->check = check_committed;
	waiter->subject = &commitment;
	error = exchange(channel, attempt, true, waiter);
	waiter->check = NULL;
	waiter->subject = NULL;
	waiter->signalled |= commitment.was_signalled;
	return error;
}

/* Follows a failed try. A request that may have run where it was is sent nowhere else. */
static int reroute(struct channel *channel, const struct attempt *attempt)
{
	const struct request *request = attempt->request;

	if (attempt->sent_to)
		return was_left(channel) ? -EIO : 0;

	int server = route(channel->client, request->site, op_takes_token(request->op));

	if (server >= 0)
		aim(channel, (unsigned)server);
	return min(server, 0);
}

int client_call(struct client *client, const struct request *request, struct reply *reply,
		struct waiter *waiter)
{
	struct attempt attempt = {.request = request, .reply = reply};
	struct channel *channel;
	int server = route(client, request->site, op_takes_token(request->op));
	int error = min(server, 0) ?: take_unconnected(client, (unsigned)server, &channel, waiter);

	if (error)
		return error;
	attempt.id = ++channel->last_id;
	for (uint64_t pause = 0; (error = try_once(channel, &attempt, waiter)) == -ENOTCONN;) {
		if (pause && !client->settings->patient && !attempt.sent_to)
			break;
		error = wait_for_time(pause, waiter) ?: reroute(channel, &attempt);
		if (error)
			break;
		pause = min(max(2 * pause, REDIAL_FIRST), REDIAL_LONGEST);
	}
	channel_give(channel);
	if (!error)
		return attempt.status;
	/* Programs repeat a call after EINTR, and this one may have run. */
	return attempt.sent_to ? -EIO : error;
}

int client_tell(struct client *client, const struct request *request, struct waiter *waiter)
{
	struct channel *channel;
	int server = route(client, request->site, op_takes_token(request->op));
	int error = server < 0 ? -ENOTCONN
			       : take_unconnected(client, (unsigned)server, &channel, waiter);

	if (error)
		return error;
	if (channel->link && channel->link->ops->is_quiet(channel->link))
		error = send_numbered(channel, request, 1, 1, ++channel->last_id, waiter);
	else
		error = -ENOTCONN;
	channel_give(channel);
	return error;
}

bool client_is_in_touch(struct client *client, uint64_t site, struct waiter *waiter)
{
	struct channel *channel;
	int server = route(client, site, true);

	if (server < 0 || take_unconnected(client, (unsigned)server, &channel, waiter))
		return false;

	bool is_alive = channel->link && channel->link->ops->is_quiet(channel->link);

	channel_give(channel);
	return is_alive;
}

int client_connect(struct client *client, unsigned server, struct waiter *waiter)
{
	struct channel *channel;
	int error = take_unconnected(client, server, &channel, waiter);

	if (error)
		return error;
	if (channel->link && !channel->link->ops->is_quiet(channel->link))
		channel_drop(channel);
	error = connect_channel(channel, waiter);
	channel_give(channel);
	return error;
}

int client_keep_alive(struct client *client, struct waiter *waiter)
{
	const struct servers *servers = client->settings->servers;
	int error = 0;

	if (!servers)
		return client_connect(client, 0, waiter);
	for (unsigned server = 0; server < servers->count; server++)
		if ((client->visited[server / 64] >> server % 64 & 1) &&
		    servers->views[server].state == SERVER_UP)
			error = client_connect(client, server, waiter) ?: error;
	return error;
}

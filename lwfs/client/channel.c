/* A client's channels: taking one, connecting it, and the frames that pass on it. */
#include "lwfs/client/channel.h"

#include <errno.h>

#include "core/pages.h"
#include "lwfs/client/commitment.h"
#include "lwfs/client/dial.h"
#include "lwfs/client/tender.h"
#include "lwfs/pulse.h"

#define DIAL_LIMIT (5 * NS_PER_SECOND)

void channel_drop(struct channel *channel)
{
	link_drop(&channel->link);
}

void channel_aim(struct channel *channel, unsigned server)
{
	if (channel->server != server || channel_was_left(channel))
		channel_drop(channel);
	channel->server = server;
}

int channel_take_unconnected(struct client *client, unsigned server, struct channel **result,
			     struct waiter *waiter)
{
	uint32_t number = 0;

	for (bool takes_any = false;;) {
		if (!client->taken[number] && !atomic_exchange(&client->taken[number], true)) {
			const struct channel *channel = client->channels[number];

			if (!channel || channel->server == server || !channel->link ||
			    channel_was_left(channel) || takes_any)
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
	channel_aim(channel, server);
	client->channels[number] = channel;
	*result = channel;
	return 0;
}

bool channel_swap_for_connected(struct channel **channel)
{
	struct client *client = (*channel)->client;

	for (uint32_t number = 0; number < SESSION_CHANNELS_MAX; number++) {
		if (atomic_exchange(&client->taken[number], true))
			continue;

		struct channel *other = client->channels[number];

		if (other && other->link && other->server == (*channel)->server &&
		    !channel_was_left(other)) {
			channel_give(*channel);
			*channel = other;
			return true;
		}
		client->taken[number] = false;
	}
	return false;
}

static void tend(const struct channel *channel, struct waiter *waiter)
{
	struct tender *tender = channel->client->settings->tender;

	if (tender)
		tender_tend(tender, channel->server, waiter);
}

int channel_check_ready(struct channel *channel, struct waiter *waiter)
{
	const struct client_settings *settings = channel->client->settings;
	const struct server_view *view = channel_view(channel);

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
	return channel_was_left(channel) ? -ENOTCONN : 0;
}

static int check_committed(struct waiter *waiter)
{
	struct commitment *commitment = waiter->subject;

	tend(commitment->channel, waiter);
	commitment->was_signalled |= waiter->signalled;
	waiter->signalled = commitment->was_signalled && !waiter_is_committed(waiter);
	return channel_was_left(commitment->channel) ? -ENOTCONN : 0;
}

void commitment_begin(struct commitment *commitment, const struct channel *channel,
		      struct waiter *waiter)
{
	*commitment = (struct commitment){.channel = channel};
	waiter->check = check_committed;
	waiter->subject = commitment;
}

void commitment_end(const struct commitment *commitment, struct waiter *waiter)
{
	waiter->check = NULL;
	waiter->subject = NULL;
	waiter->signalled |= commitment->was_signalled;
}

bool waiter_is_committed(const struct waiter *waiter)
{
	const struct commitment *commitment = waiter->subject;

	if (waiter->check != check_committed)
		return false;

	/* A process sends its only server no pulses, so that one stays unheard. */
	unsigned state = channel_view(commitment->channel)->state;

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
static int join(struct channel *channel, uint64_t boot, struct waiter *waiter)
{
	struct client *client = channel->client;
	struct servers *servers = client->settings->servers;
	struct wire wire = wire_over(channel->scratch, sizeof(channel->scratch));

	wire_put64(&wire, channel->tenancy);
	wire_put32(&wire, servers->is_bound ? JOIN_BOUND : 0);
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
	const struct server_view *view = channel_view(channel);
	struct hello hello;

	/* Each tenancy has its own sessions, so that nothing of an earlier one can come to life. */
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
	if (error)
		return error;

	uint64_t boot = pulse_digest(hello.boot_id, sizeof(hello.boot_id));

	channel->site = site_at(channel->server, boot);
	return view ? join(channel, boot, waiter) : 0;
}

static bool is_refusal(int error)
{
	return error == -EKEYREJECTED || error == -EKEYEXPIRED || error == -EPROTONOSUPPORT ||
	       error == -ENOENT || error == -EPERM;
}

int channel_connect(struct channel *channel, struct waiter *waiter)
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
		channel->client->settings->on_connect(channel, error);
	if (!error)
		return 0;
	channel_drop(channel);
	if (error == -ENXIO) /* this node is not admitted */
		return -EACCES;
	if (error == -EINTR || error == -EACCES || error == -EUSERS || out_of_time)
		return error;
	return is_refusal(error) && channel->client->settings->patient ? -EIO : -ENOTCONN;
}

void channel_drop_dead(struct channel *channel)
{
	channel_drop(channel);
	if (channel->client->settings->tender)
		tender_doubt(channel->client->settings->tender, channel->server);
}

int channel_broken(struct channel *channel, int error, const struct waiter *waiter)
{
	bool out_of_time = waiter && waiter->deadline && clock_now() >= waiter->deadline;

	channel_drop_dead(channel);
	if (error == -EINTR || error == -EFAULT || error == -ESHUTDOWN ||
	    (error == -ETIMEDOUT && out_of_time))
		return error;
	return -ENOTCONN;
}

int channel_send_numbered(struct channel *channel, const struct request *requests, size_t count,
			  size_t unanswered, uint64_t first_id, struct waiter *waiter)
{
	struct frame batch[1 + count]; /* no larger than need be, for a signal handler's stack */
	struct frame *frames = batch + 1;
	size_t used = 0;

	if (!channel->link)
		return -ENOTCONN;
	if (channel_was_left(channel))
		return channel_broken(channel, -ENOTCONN, waiter);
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

	return error ? channel_broken(channel, error, waiter) : 0;
}

int channel_tell(struct channel *channel, const struct request *request, struct waiter *waiter)
{
	tend(channel, waiter);
	return channel_send_numbered(channel, request, 1, 1, 0, waiter);
}

int channel_send(struct channel *channel, const struct request *requests, size_t count,
		 bool answer_all, struct waiter *waiter)
{
	uint64_t first_id = channel->last_id + 1;

	channel->last_id += count;
	tend(channel, waiter);
	return channel_send_numbered(channel, requests, count, answer_all ? 0 : count - 1, first_id,
				     waiter);
}

int channel_receive_reply(struct channel *channel, enum op op, struct reply *reply, int *status,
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
		return channel_broken(channel, error, waiter);
	reply->site = channel->site;
	*status = -(int)frame.status;
	return 0;
}

int channel_receive(struct channel *channel, enum op op, struct reply *reply, int *status,
		    struct waiter *waiter)
{
	int error = channel_receive_reply(channel, op, reply, status, waiter);

	return error == -ESHUTDOWN ? -ENOTCONN : error;
}

int channel_receive_data(struct channel *channel, void *buffer, size_t length,
			 struct waiter *waiter)
{
	WATCHED(channel, waiter);
	int error = channel->link->ops->receive_bulk(channel->link, buffer, length, waiter);

	return error ? channel_broken(channel, error, waiter) : 0;
}

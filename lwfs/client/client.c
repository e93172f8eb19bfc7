#include "lwfs/client/client.h"

#include <errno.h>

#include "core/pages.h"
#include "core/random.h"
#include "lwfs/client/dial.h"

#define DIAL_LIMIT (5 * NS_PER_SECOND)
#define REDIAL_FIRST (5 * NS_PER_MS)
#define REDIAL_LONGEST (250 * NS_PER_MS)

void client_init(struct client *client, const struct client_settings *settings, const char *job)
{
	*client = (struct client){.settings = settings};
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

/* The lowest free one, so that a few connections stay warm and the rest are never made. */
static int take_unconnected(struct client *client, struct channel **result, struct waiter *waiter)
{
	uint32_t number = 0;

	while (client->taken[number] || atomic_exchange(&client->taken[number], true)) {
		number = (number + 1) % SESSION_CHANNELS_MAX;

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
	*result = client->channels[number] = channel;
	return 0;
}

void channel_give(struct channel *channel)
{
	atomic_store_explicit(&channel->client->taken[channel->number], false,
			      memory_order_release);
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
	struct hello hello;
	int error = settings->get_ticket(client, &channel->ticket, waiter);

	if (!error)
		error = dial(&settings->address, settings->guest, waiter, &channel->link, &hello);
	if (!error)
		error = log_in(channel->link, &hello, login, &channel->ticket, channel->scratch,
			       waiter, &channel->incarnation);
	return error;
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

	if (channel->link)
		return 0;
	waiter->deadline = min(own_deadline ?: UINT64_MAX, clock_now() + DIAL_LIMIT);

	int error = shake_hands(channel, waiter);
	bool out_of_time = error == -ETIMEDOUT && waiter->deadline == own_deadline;

	waiter->deadline = own_deadline;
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

int channel_take(struct client *client, struct channel **channel, struct waiter *waiter)
{
	int error = take_unconnected(client, channel, waiter);

	if (error)
		return error;
	error = connect_channel(*channel, waiter);
	if (error) {
		channel_give(*channel);
		*channel = NULL;
	}
	return error;
}

/* Follows an error of the link. */
static int broken(struct channel *channel, int error, const struct waiter *waiter)
{
	bool out_of_time = waiter && waiter->deadline && clock_now() >= waiter->deadline;

	channel_drop(channel);
	if (error == -EINTR || error == -EFAULT || error == -ESHUTDOWN ||
	    (error == -ETIMEDOUT && out_of_time))
		return error;
	return -ENOTCONN;
}

static int send_numbered(struct channel *channel, const struct request *requests, size_t count,
			 size_t unanswered, uint64_t first_id, struct waiter *waiter)
{
	struct frame frames[count]; /* no larger than need be, for a signal handler's stack */
	size_t used = 0;

	if (!channel->link)
		return -ENOTCONN;
	for (size_t i = 0; i < count; i++) {
		int error = request_encode(&requests[i], channel->scratch + used,
					   sizeof(channel->scratch) - used, &frames[i]);

		if (error)
			return error;
		used += frames[i].body_length;
		frames[i].id = first_id + i;
		frames[i].flags = i < unanswered ? FRAME_NO_REPLY : 0;
	}

	int error = channel->link->ops->send(channel->link, frames, count, waiter);

	return error ? broken(channel, error, waiter) : 0;
}

int channel_send(struct channel *channel, const struct request *requests, size_t count,
		 bool answer_all, struct waiter *waiter)
{
	uint64_t first_id = channel->last_id + 1;

	channel->last_id += count;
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

static int try_once(struct channel *channel, struct attempt *attempt, struct waiter *waiter)
{
	const struct request *request = attempt->request;
	struct reply *reply = attempt->reply;
	bool once_only = !request_is_repeatable(request);

	/* Sending into a connection that is already dead would only put its fate in doubt. */
	if (once_only && channel->link && !channel->link->ops->is_quiet(channel->link))
		channel_drop(channel);

	int error = connect_channel(channel, waiter);

	if (error)
		return error;
	if (attempt->sent_to && attempt->sent_to != channel->incarnation)
		return -EIO;
	error = send_numbered(channel, request, 1, 0, attempt->id, waiter);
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

int client_call(struct client *client, const struct request *request, struct reply *reply,
		struct waiter *waiter)
{
	struct attempt attempt = {.request = request, .reply = reply};
	struct channel *channel;
	int error = take_unconnected(client, &channel, waiter);

	if (error)
		return error;
	attempt.id = ++channel->last_id;
	for (uint64_t pause = 0; (error = try_once(channel, &attempt, waiter)) == -ENOTCONN;) {
		if (pause && !client->settings->patient && !attempt.sent_to)
			break;
		error = wait_for_time(pause, waiter);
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
	int error = take_unconnected(client, &channel, waiter);

	if (error)
		return error;
	if (channel->link && channel->link->ops->is_quiet(channel->link))
		error = send_numbered(channel, request, 1, 1, ++channel->last_id, waiter);
	else
		error = -ENOTCONN;
	channel_give(channel);
	return error;
}

int client_keep_alive(struct client *client, struct waiter *waiter)
{
	struct channel *channel;
	int error = take_unconnected(client, &channel, waiter);

	if (error)
		return error;
	if (channel->link && !channel->link->ops->is_quiet(channel->link))
		channel_drop(channel);
	error = connect_channel(channel, waiter);
	channel_give(channel);
	return error;
}

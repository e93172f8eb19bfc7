/* Which server a request goes to, and what is done when it fails there. */
#include "lwfs/client/client.h"

#include <errno.h>

#include "core/pages.h"
#include "core/random.h"
#include "lwfs/client/channel.h"

#define REDIAL_FIRST (5 * NS_PER_MS)
#define REDIAL_LONGEST (250 * NS_PER_MS)

void client_init(struct client *client, const struct client_settings *settings, const char *job)
{
	*client = (struct client){.settings = settings, .outbox.process = (uint32_t)getpid()};
	random_fill(&client->session, sizeof(client->session));
	memcpy(client->job, job, strnlen(job, sizeof(client->job) - 1));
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

static int take_routed(struct client *client, uint64_t site, bool has_token,
		       struct channel **channel, struct waiter *waiter)
{
	int server = route(client, site, has_token);

	return server < 0 ? -ENOTCONN
			  : channel_take_unconnected(client, (unsigned)server, channel, waiter);
}

int channel_take_at(struct client *client, uint64_t site, struct channel **channel,
		    struct waiter *waiter)
{
	int error = take_routed(client, site, true, channel, waiter);

	if (error)
		return error;
	error = channel_check_ready(*channel, waiter) ?: channel_connect(*channel, waiter);
	if (error == -EUSERS && channel_swap_for_connected(channel))
		return 0;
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

/* One request, over however many connections it takes. */
struct attempt {
	const struct request *request;
	struct reply *reply;
	uint64_t id;
	uint64_t sent_to; /* the incarnation that may have run it, if it is not repeatable */
	bool was_sent;
	int status;
};

/* A process that was idle hears only now that the server is draining. */
static int check_welcome(struct channel *channel, const struct attempt *attempt)
{
	const struct server_view *view = channel_view(channel);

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
	attempt->was_sent = true;

	int error = channel_send_numbered(channel, request, 1, 0, attempt->id, waiter);

	channel->reply_place = NULL;
	if (once_only && may_be_fetched && (error == -ENOTCONN || error == -EINTR))
		attempt->sent_to = channel->incarnation;
	if (error)
		return error;

	uint64_t sent_earlier = attempt->sent_to;

	attempt->sent_to = once_only ? channel->incarnation : 0;
	error = channel_receive_reply(channel, request->op, reply, &attempt->status, waiter);
	if (error == -ESHUTDOWN) {
		attempt->sent_to = sent_earlier;
		return -ENOTCONN;
	}
	if (error || !reply->data_length)
		return error;
	if (reply->data_length > request->length)
		return channel_broken(channel, -EPROTO, waiter);
	return channel_receive_data(channel, reply->data, reply->data_length, waiter);
}

static int try_once(struct channel *channel, struct attempt *attempt, struct waiter *waiter)
{
	bool once_only = !request_is_repeatable(attempt->request);

	/* Sending into a connection that is already dead would only put its fate in doubt. */
	if (once_only && channel->link && !channel->link->ops->is_quiet(channel->link))
		channel_drop_dead(channel);

	int error = channel_check_ready(channel, waiter) ?: check_welcome(channel, attempt);

	error = error ?: channel_connect(channel, waiter);
	if (error)
		return error;
	if (attempt->sent_to && attempt->sent_to != channel->incarnation)
		return -EIO;
	if (!once_only || !channel_view(channel))
		return exchange(channel, attempt, once_only, waiter);

	struct commitment commitment;

	commitment_begin(&commitment, channel, waiter);
	error = exchange(channel, attempt, true, waiter);
	commitment_end(&commitment, waiter);
	return error;
}

/* Follows a failed try. A request that may have run where it was is sent nowhere else. */
static int reroute(struct channel *channel, const struct attempt *attempt)
{
	const struct request *request = attempt->request;

	if (attempt->sent_to)
		return channel_was_left(channel) ? -EIO : 0;

	int server = route(channel->client, request->site, op_takes_token(request->op));

	if (server >= 0)
		channel_aim(channel, (unsigned)server);
	return min(server, 0);
}

static int keep_trying(struct channel *channel, struct attempt *attempt, struct waiter *waiter)
{
	int error;

	attempt->id = ++channel->last_id;
	for (uint64_t pause = 0; (error = try_once(channel, attempt, waiter)) == -ENOTCONN;) {
		if (pause && !channel->client->settings->patient && !attempt->sent_to)
			break;
		error = wait_for_time(pause, waiter) ?: reroute(channel, attempt);
		if (error)
			break;
		pause = min(max(2 * pause, REDIAL_FIRST), REDIAL_LONGEST);
	}
	return error;
}

int client_call(struct client *client, const struct request *request, struct reply *reply,
		struct waiter *waiter)
{
	struct attempt attempt = {.request = request, .reply = reply};
	struct channel *channel;
	int server = route(client, request->site, op_takes_token(request->op));
	int error = min(server, 0)
			    ?: channel_take_unconnected(client, (unsigned)server, &channel, waiter);

	if (error)
		return error;
	error = keep_trying(channel, &attempt, waiter);

	/* What was sent may still be running, and only a login to its own channel waits for it. */
	if (error == -EUSERS && !attempt.was_sent && channel_swap_for_connected(&channel))
		error = keep_trying(channel, &attempt, waiter);
	channel_give(channel);
	if (!error)
		return attempt.status;
	/* Programs repeat a call after EINTR, and this one may have run. */
	return attempt.sent_to ? -EIO : error;
}

int client_tell(struct client *client, const struct request *request, struct waiter *waiter)
{
	struct channel *channel;
	int error =
		take_routed(client, request->site, op_takes_token(request->op), &channel, waiter);

	if (error)
		return error;
	if (channel_is_alive(channel))
		error = channel_send_numbered(channel, request, 1, 1, ++channel->last_id, waiter);
	else
		error = -ENOTCONN;
	channel_give(channel);
	return error;
}

bool client_is_in_touch(struct client *client, uint64_t site, struct waiter *waiter)
{
	struct channel *channel;

	if (take_routed(client, site, true, &channel, waiter))
		return false;

	bool is_alive = channel_is_alive(channel);

	channel_give(channel);
	return is_alive;
}

int client_connect(struct client *client, unsigned server, struct waiter *waiter)
{
	struct channel *channel;
	int error = channel_take_unconnected(client, server, &channel, waiter);

	if (error)
		return error;
	if (!channel_is_alive(channel))
		channel_drop(channel);
	error = channel_connect(channel, waiter);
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

/* What client.c needs of a channel, beyond what client.h gives everyone. */
#pragma once

#include "lwfs/client/client.h"

static inline const struct server_view *channel_view(const struct channel *channel)
{
	const struct servers *servers = channel->client->settings->servers;

	return servers ? &servers->views[channel->server] : NULL;
}

static inline bool channel_was_left(const struct channel *channel)
{
	const struct server_view *view = channel_view(channel);

	return view && view->tenancy != channel->tenancy;
}

static inline bool channel_is_alive(const struct channel *channel)
{
	return channel->link && channel->link->ops->is_quiet(channel->link);
}

void channel_aim(struct channel *channel, unsigned server);

/*
 * The lowest free one that no other server has use for, so that a few connections stay warm and
 * the rest are never made.
 */
int channel_take_unconnected(struct client *client, unsigned server, struct channel **result,
			     struct waiter *waiter);

/* For a user who may have no more connections. False if none to that server is idle. */
bool channel_swap_for_connected(struct channel **channel);

/* What is sent to a silent server could only end in doubt. */
int channel_check_ready(struct channel *channel, struct waiter *waiter);

/* One attempt. Gives -ENOTCONN if another might succeed. */
int channel_connect(struct channel *channel, struct waiter *waiter);

void channel_drop_dead(struct channel *channel);

/* Follows an error of the link. */
int channel_broken(struct channel *channel, int error, const struct waiter *waiter);

int channel_send_numbered(struct channel *channel, const struct request *requests, size_t count,
			  size_t unanswered, uint64_t first_id, struct waiter *waiter);

/* Gives -ESHUTDOWN if the server said that it stopped before it ran the request. */
int channel_receive_reply(struct channel *channel, enum op op, struct reply *reply, int *status,
			  struct waiter *waiter);

/* What is watched while a request that can't be repeated is sent, and until it is answered. */
struct commitment {
	const struct channel *channel;
	bool was_signalled; /* kept from the waiter while the server is up */
};

void commitment_begin(struct commitment *commitment, const struct channel *channel,
		      struct waiter *waiter);
void commitment_end(const struct commitment *commitment, struct waiter *waiter);

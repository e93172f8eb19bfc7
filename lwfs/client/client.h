/*
 * A client is one credential and one job, with a session at each server that it uses. It has a pool
 * of channels, each a connection that one thread uses at a time, and makes another only when all
 * are busy. It has no thread of its own and never calls malloc, so that it can live inside any
 * program.
 */
#pragma once

#include <stdatomic.h>

#include "lwfs/client/outbox.h"
#include "lwfs/handshake.h"
#include "lwfs/servers.h"

struct channel;
struct client;
struct tender;

/* It outlives its clients. */
struct client_settings {
	struct address address;	 /* of its only server, unless it has... */
	struct servers *servers; /* ...these, which it only reads, unless it has... */
	struct tender *tender;	 /* ...this */
	const char *export;
	char node[NODE_NAME_SIZE]; /* for the monitor, which is told nothing if this is empty */
	bool guest;		   /* see core/guest.h */

	/*
	 * A patient client waits for a server that is away. Any other gives -ENOTCONN, which says
	 * that the request may be made again by other means.
	 */
	bool patient;

	int (*get_ticket)(struct client *client, struct ticket *ticket, struct waiter *waiter);

	/* The server for a request that names no site. If NULL, servers_pick() from `home`. */
	unsigned (*pick)(struct client *client);

	/* Hears how each attempt went. Other channels are other threads' to read. May be NULL. */
	void (*on_connect)(const struct channel *channel, int error);
};

struct channel {
	struct client *client;
	struct link *link; /* NULL while not connected */
	uint32_t number;
	unsigned server;
	uint64_t tenancy; /* that the link has joined */
	uint64_t site;
	uint64_t incarnation;
	uint64_t last_id;
	void *reply_place; /* while a request is sent whose reply's data is wanted there */
	char scratch[FRAME_BODY_MAX];
	struct ticket ticket;
};

struct client {
	const struct client_settings *settings;
	struct session_id session;
	char job[JOB_NAME_SIZE];
	atomic_uint home;
	_Atomic uint64_t visited[SERVERS_MAX / 64]; /* a bit for each that it has logged in to */
	struct outbox outbox;
	atomic_bool taken[SESSION_CHANNELS_MAX];
	struct channel *channels[SESSION_CHANNELS_MAX];
};

/* Connects only when first used. A long job name is cut. */
void client_init(struct client *client, const struct client_settings *settings, const char *job);

/* Also right in a forked child, whatever the parent's threads were doing. */
void client_destroy(struct client *client);

/*
 * Makes one request and waits for the reply. A lost connection is made again and the request sent
 * again; one that is not repeatable, and whose fate the server no longer knows, gives -EIO.
 * If its server is left meanwhile, a request goes to another, or with a token gives -ENOTOKEN.
 */
int client_call(struct client *client, const struct request *request, struct reply *reply,
		struct waiter *waiter);

/* Sends a request and waits for no reply, if a live connection is at hand. Else gives -ENOTCONN. */
int client_tell(struct client *client, const struct request *request, struct waiter *waiter);

/* The server to which a request that names no site would go now, or NO_SERVER. */
unsigned client_pick(struct client *client);

/* Whether it has a connection to the server of `site` that is alive as far as can be known. */
bool client_is_in_touch(struct client *client, uint64_t site, struct waiter *waiter);

/* One attempt to connect the idle channel that is used first for that server. */
int client_connect(struct client *client, unsigned server, struct waiter *waiter);

/* The same for each server that it has a session with, so that no lease runs. */
int client_keep_alive(struct client *client, struct waiter *waiter);

/*
 * For keeping several requests in flight. Replies come in order, and nothing is retried: any
 * failure of the connection gives -ENOTCONN, or the waiter's error, and leaves the channel without
 * one. A channel goes back with no reply outstanding, or after channel_drop().
 */
int channel_take(struct client *client, struct channel **channel, struct waiter *waiter);
int channel_take_at(struct client *client, uint64_t site, struct channel **channel,
		    struct waiter *waiter);
void channel_give(struct channel *channel);
void channel_drop(struct channel *channel);

/* Sends a request with id 0 that wants no reply. */
int channel_tell(struct channel *channel, const struct request *request, struct waiter *waiter);

/* Only the last of the requests is answered, unless `answer_all`. */
int channel_send(struct channel *channel, const struct request *requests, size_t count,
		 bool answer_all, struct waiter *waiter);

/*
 * Takes the next reply, which must be to `op`, and returns 0 with its status in `*status`. Bulk
 * data is left for channel_receive_data(). With no waiter, gives -EAGAIN if none is here.
 */
int channel_receive(struct channel *channel, enum op op, struct reply *reply, int *status,
		    struct waiter *waiter);
int channel_receive_data(struct channel *channel, void *buffer, size_t length,
			 struct waiter *waiter);

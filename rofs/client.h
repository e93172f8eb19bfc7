/* The calling side of the control protocol. */
#pragma once

#include "core/setup/config.h"
#include "core/ticket.h"
#include "rofs/channel.h"
#include "rofs/image.h"

#define CLIENT_PATIENCE (3 * NS_PER_SECOND) /* for a greeting */

/* Derives from the cluster key the one under which servers know each other. */
#define PEER_KEY_PURPOSE "rofs peer"

struct identity {
	enum {
		IDENTITY_NONE,
		IDENTITY_USER,
		IDENTITY_PEER
	} kind;
	struct ticket ticket;
};

/* This process's: by the key if it may read that, else from a rofsd on this machine, else by MUNGE
 * if the config has it, else none. */
int identity_of_self(const struct config *config, struct identity *identity,
		     struct problem *problem);

struct client {
	struct channel channel;
	struct host_label server;

	/* If set, is shown each message about a request's progress, and each warning. */
	void (*on_news)(const json_t *news);
};

/* Connects and logs in. The caller calls client_close(), even after a failure. */
int client_open(struct client *client, const struct host *host, const struct identity *identity,
		struct problem *problem);
void client_close(struct client *client);

#define AUTO_CLIENT __attribute__((cleanup(client_close)))

/* The same with the first of `servers` that answers, from the one at `first` on. */
int client_open_any(struct client *client, const struct hostlist *servers, size_t first,
		    const struct identity *identity, struct problem *problem);

/* Sends `request`, which it takes over, and awaits the reply. `reply` may be NULL. */
int rofs_call(struct client *client, json_t *request, json_t **reply, struct problem *problem);

/* Only awaits. A refusal gives the server's own error and words. */
int client_await(struct client *client, json_t **reply, struct problem *problem);

/* Puts into words an error of the channel, and returns it. */
int client_explain(const struct client *client, int error, struct problem *problem);

/* Makes one request that needs no login, within `timeout_ns`. */
int client_ask(const struct host *host, json_t *request, uint64_t timeout_ns, json_t **reply,
	       struct problem *problem);

/* A server's totals, as `spillway status` shows them. */
int rofs_status(const struct host *host, uint64_t timeout_ns, json_t **report,
		struct problem *problem);

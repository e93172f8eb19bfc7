/* The server loop: connections, logins, sessions and open tokens, in front of a back end. */
#pragma once

#include "core/key.h"
#include "core/setup/usage.h"
#include "lwfs/server/backend.h"

struct peers;

struct server_settings {
	struct key key;
	bool has_munge;
	const char *munge_socket; /* it outlives the server */
	const char *export;	  /* the name that clients must ask for */
	bool root_squash;
	unsigned lease; /* seconds */
	unsigned threads;
	unsigned number;	 /* its place among... */
	struct peers *peers;	 /* ...the export's servers; may be NULL */
	struct sharing *sharing; /* may be NULL */
};

struct server;

/* The process must ignore SIGPIPE: a splice to a socket has no MSG_NOSIGNAL. */
int server_start(const struct server_settings *settings, struct backend *backend,
		 struct server **server);

/* Takes a new `root_squash` and `lease`, for sessions old and new. */
void server_reconfigure(struct server *server, const struct server_settings *settings);

/* Until this is called, it has no limits and admits every host. */
void server_limit(struct server *server, const struct limit_settings *limits);

/* Listens on a socket, and for verbs too unless the address says TCP. They may fail if auto. */
int server_listen(struct server *server, const struct address *address);

/* Serves a link that was made elsewhere, and closes it in the end. */
void server_adopt(struct server *server, struct link *link);

/* Ends what has timed out. The owner calls it every SERVER_TIDY_PERIOD. */
#define SERVER_TIDY_PERIOD (250 * NS_PER_MS)
void server_tidy(struct server *server);

/*
 * Finishes the requests under way, tells each client that no later one ran, and frees everything.
 * Gives -ETIMEDOUT, and frees nothing, if a request is stuck in the back end.
 */
int server_stop(struct server *server);

/*
 * rofsd. Each connection has a thread, which serves either an initiator or the control protocol.
 * One more thread keeps the store in step with the other servers'.
 */
#pragma once

#include <stdatomic.h>

#include "core/counters.h"
#include "core/setup/role.h"
#include "core/setup/usage.h"
#include "rofs/client.h"
#include "rofs/server/store.h"

/* What a reload can change. */
struct policy {
	char allow_initiators[1024]; /* empty for all */
	struct path sources;	     /* empty if there is nothing to build from */
	bool root_squash;
	unsigned builds;
	unsigned images_per_user;
	uint64_t space_per_user;
};

struct connection;

struct server {
	const struct server_role *role;
	struct store *store;
	struct limits *limits;
	struct credential self;
	struct counters counters;
	atomic_uint sessions;
	atomic_bool is_stopping;

	pthread_mutex_t lock; /* of all below */
	pthread_cond_t changed;
	struct policy policy;
	struct berth *berths;
	struct connection *connections;
	unsigned connection_count;
	unsigned threads;
	bool has_work;	  /* the store may lack something */
	bool is_informed; /* it has asked the others what they have, since it started */
};

static inline const struct hostlist *server_group(const struct server *server)
{
	return &server->role->config.rofs.service.servers;
}

struct policy server_policy(struct server *server);

/* Waits on `changed`, with the lock held. False at `deadline`. */
bool server_wait(struct server *server, uint64_t deadline);

/* Runs `work` on a thread that server_stop() waits for. */
int server_spawn(struct server *server, void (*work)(struct server *server, void *context),
		 void *context);

/* Gives a thread to a connection that waits on `listener`. */
void server_accept(struct server *server, int listener);

/* Ends every connection. False if a thread is stuck, in which case nothing may be freed. */
bool server_stop(struct server *server);

/* These serve one connection to its end. The second takes over `socket`. */
void serve_initiator(struct server *server, int socket);
void serve_control(struct server *server, int socket, struct usage **usage);

/* The CHAP user and secret that let `who` read an image that is for them. */
void grant_access(const struct server *server, const struct credential *who, struct access *access);

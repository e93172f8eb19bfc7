/* What the files of the server loop share. */
#pragma once

#include "core/counters.h"
#include "core/setup/issuer.h"
#include "lwfs/server/peers.h"
#include "lwfs/server/rest.h"
#include "lwfs/server/server.h"
#include "lwfs/server/session.h"
#include "lwfs/server/sharing/sharing.h"

#define SERVER_LISTENERS_MAX 4

/* What an epoll event points to. */
struct watched {
	enum {
		WATCHED_STOP,
		WATCHED_ALARM,
		WATCHED_LISTENER,
		WATCHED_CONNECTION
	} kind;
	atomic_bool is_armed; /* orders one worker's turn before the next one's */
	bool is_at_door;      /* and not with the workers */
};

struct connection {
	struct watched watched;
	struct link *link;
	struct usage *usage;
	_Atomic enum rest rest;
	struct server_channel *channel; /* NULL before login */
	struct tenancy *tenancy;	/* whose pulses it carries, if any */
	bool greeted;
	bool flushing;			 /* the link holds the remainder of a reply */
	_Atomic uint64_t login_deadline; /* 0 after login */
	uint64_t queued_at; /* since when its next request has waited; 0 if it has not */
	uint64_t served_at; /* when its last request was done */
	unsigned pauses;    /* in a row, each longer than a spin */
	uint8_t challenge[CHALLENGE_SIZE];
	bool is_peer; /* another server, which has not logged in but proved the key */
	struct passage passage;
	struct frame held; /* the last one received, which may be parked */
	struct connection *prev, *next;
};

struct server_listener {
	struct watched watched;
	struct listener listener;
	atomic_bool paused; /* for want of descriptors */
};

struct server {
	struct issuer issuer;
	struct limits *limits;
	char *export;
	atomic_bool root_squash;
	atomic_uint lease;
	uid_t uid; /* of the process: its threads' own change */
	uint8_t boot_id[16];

	struct backend *backend;
	struct sessions sessions;
	struct counters counters;
	struct monitor *monitor; /* NULL on the mesh, or if the config has none */
	struct door *door;
	struct peers *peers;
	atomic_bool is_draining;
	struct sharing *sharing;   /* NULL if it serves no jobs... */
	struct throttle *throttle; /* ...and so is this */
	struct watched alarm;

	int epoll;
	int door_epoll;
	int stop_event;
	struct watched stop;
	atomic_bool stopping;
	struct server_listener listeners[SERVER_LISTENERS_MAX];
	atomic_uint listener_count;
	atomic_bool offers_verbs;

	pthread_mutex_t mutex; /* for the lists of connections and of workers */
	struct connection *connections;
	atomic_uint connection_count; /* of clients */
	struct worker *workers;
	unsigned worker_count;
	unsigned worker_limit;
	atomic_uint idle_workers;
};

/* Whoever runs the server, squashed or not. A server that is not root admits nobody else. */
static inline bool server_is_administrator(const struct server *server,
					   const struct session *session)
{
	return session->credential.uid == server->uid;
}

struct worker {
	struct server *server;
	pthread_t thread;
	struct payload payload;
	struct worker *next;
};

/* Adds a worker, unless there are as many as there may be. */
int worker_spawn(struct server *server);

/* The door accepts connections, greets them and answers pulses, however busy the workers are. */
int door_open(struct server *server, unsigned number);
void door_close(struct server *server); /* once the server is stopping */

/* Since when the server has been running with no long pause. Nobody was silent before that. */
uint64_t door_awake_since(const struct server *server);

/* Closes it after an error, which is logged if it is a bad frame. */
void connection_drop(struct server *server, struct connection *connection, int error);

/* Has epoll report `fd` once, to one worker. */
int server_watch(struct server *server, int operation, int fd, uint32_t events,
		 struct watched *watched);

/*
 * These answer one frame, before and after login. Any error but -EINPROGRESS, which is the link's,
 * ends the connection.
 */
int serve_greeting(struct worker *worker, struct connection *connection, const struct frame *frame);
int serve_request(struct worker *worker, struct connection *connection, const struct frame *frame);
int serve_sharing(struct worker *worker, struct connection *connection, const struct frame *frame);

/* From serve_request(): the throttle holds the request back, and nothing of it has been done. */
#define EPARKED 512

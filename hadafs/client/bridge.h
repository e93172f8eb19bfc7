/* A process's way to the servers: choosing one, getting tickets, waiting, and going to another. */
#pragma once

#include "core/setup/config.h"
#include "lwfs/client/syncing.h"

struct bridge {
	const struct config *config;
	const struct service_config *service;
	unsigned patience; /* seconds; 0 for no end */
	struct client_settings settings;
	struct client client;
	struct roaming *roaming;     /* NULL if it is tied to one server */
	struct address issuer;	     /* a server on this machine; of length 0 if none answered */
	bool may_borrow;	     /* descriptors, as lwfs/client/loan.h describes */
	atomic_int last_outcome;     /* of connecting */
	_Atomic uint64_t away_since; /* 0 while it answers */
	char their_group[CONFIG_GROUP_MAX + 1]; /* after -ENODEV */
};

/* Logs in to the nearest server that answers, and fails over from there. `config` outlives the
 * bridge. */
int bridge_open(struct bridge *bridge, const struct config *config, struct problem *problem);

/* The same, to hadafsd-`index` and no other. */
int bridge_open_at(struct bridge *bridge, const struct config *config, size_t index,
		   struct problem *problem);

/* The same, to server `index` of either service. */
int bridge_open_server(struct bridge *bridge, const struct config *config,
		       const struct service_config *service, size_t index, struct problem *problem);

/* The same with a forwarding server of LWFS, which is waited for as its mount would. */
int bridge_open_lwfs(struct bridge *bridge, const struct config *config, struct problem *problem);
void bridge_close(struct bridge *bridge);

/* For a forked child: leaves the session and its connections to the parent, and starts another. */
void bridge_renew(struct bridge *bridge);

/* Gives up, with -EINTR, once the bridge has been away for the config's `patience`. */
struct bridge_waiter {
	struct waiter waiter;
	struct bridge *bridge;
};

struct bridge_waiter bridge_waiter(struct bridge *bridge, bool heeds_signals);

/* As client_call(), but gives -EIO when patience ends. */
int bridge_call(struct bridge *bridge, const struct request *request, struct reply *reply);

/* The same on the token of an open, whose unsynced writes it keeps track of. */
int bridge_call_open(struct bridge *bridge, struct unsynced *unsynced,
		     const struct request *request, struct reply *reply);

int bridge_finish_sync(struct bridge *bridge, const struct sync *sync);

/* Where an open that is at `site` should be moved, or NO_SERVER if it should not or can't be. */
unsigned bridge_destination(struct bridge *bridge, uint64_t site);

/* Whether the server of `site` is reached by its Unix socket. */
bool bridge_is_local(const struct bridge *bridge, uint64_t site);

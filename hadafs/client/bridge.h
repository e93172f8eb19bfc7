/* A session with one server of the group: choosing it, getting tickets, and waiting for it. */
#pragma once

#include "core/setup/config.h"
#include "lwfs/client/client.h"

struct bridge {
	const struct config *config;
	const struct service_config *service;
	unsigned patience; /* seconds; 0 for no end */
	struct client_settings settings;
	struct client client;
	struct address issuer;	     /* a server on this machine; of length 0 if none answered */
	bool may_borrow;	     /* descriptors, as lwfs/client/loan.h describes */
	atomic_int last_outcome;     /* of connecting */
	_Atomic uint64_t away_since; /* 0 while it answers */
	char their_group[CONFIG_GROUP_MAX + 1]; /* after -ENODEV */
};

/* Logs in to the nearest server that answers. `config` outlives the bridge. */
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

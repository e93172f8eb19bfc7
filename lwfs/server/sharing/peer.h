/* A connection from one server to another, or to itself. It is made when it is needed. */
#pragma once

#include "core/key.h"
#include "core/setup/hostlist.h"
#include "lwfs/protocol.h"

struct peer {
	const struct host *host;
	const struct key *key;
	struct link *link;
};

/*
 * Sends what has been written on `wire`, whose buffer has IO_MAX bytes, and leaves the answer there
 * to be read. After any error it has hung up.
 */
int peer_call(struct peer *peer, enum op op, struct wire *wire, uint64_t patience);

/* Connects, unless it is connected. */
int peer_reach(struct peer *peer, uint64_t patience);
void peer_hang_up(struct peer *peer);

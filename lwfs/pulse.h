/*
 * How a client and a server know of each other's life; docs/failover.md has the reasons.
 *
 * The sessions of one mount with its LIBIO processes, or of one process that has no mount, form a
 * *tenancy* at each server. Its owner has the key, and the others know only the id. The owner sends
 * *pulses* on a connection of their own. Each may promise not to leave that server before a time on
 * the server's clock, and the server changes nothing for the tenancy once that has passed.
 */
#pragma once

#include "lwfs/protocol.h"

enum {
	PULSE_STEADY = 1 << 0, /* more will follow for as long as the client lives */
	PULSE_END = 1 << 1,    /* the client has left, and its sessions are to end */
};

struct pulse {
	uint64_t export; /* by pulse_digest(); not checked with PULSE_END */
	uint64_t key;
	uint64_t run; /* of the server whose clock `until` is on */
	uint64_t until;
	uint32_t flags;
};

enum {
	ECHO_DRAINING = 1 << 0,
	ECHO_RUNNING = 1 << 1,	 /* a call of that tenancy is under way */
	ECHO_LINGERING = 1 << 2, /* it still has sessions */
	ECHO_ENDED = 1 << 3,	 /* nothing more will run for it */
	ECHO_DRAINED = 1 << 4,	 /* it has no open file left, so its silence needs no fence */
};

/* The answer to a pulse. */
struct echo {
	uint64_t run; /* new at each start of the server */
	uint64_t clock;
	uint64_t boot;
	uint32_t number; /* the server's place in its own config */
	uint32_t flags;
};

#define PULSE_SIZE_MAX 64

/* With this flag of JOIN, the session's requests run only under a promise. */
#define JOIN_BOUND 1

uint64_t pulse_digest(const void *bytes, size_t size);

static inline uint64_t tenancy_id(uint64_t key)
{
	key = htole64(key);
	return pulse_digest(&key, sizeof(key));
}

void pulse_put(struct wire *wire, const struct pulse *pulse);
void echo_put(struct wire *wire, const struct echo *echo);

/* These give -EPROTO for anything but a whole message of this version. */
int pulse_get(const struct frame *frame, struct pulse *pulse);
int echo_get(const struct frame *frame, struct echo *echo);

/*
 * Notes of usage wait in a client's outbox, and ride in front of its next request to that server.
 * So most of them cost no system call. They are only for the monitor: one that can't be sent is
 * dropped, and no call fails for it.
 */
#pragma once

#include "core/link.h"
#include "lwfs/usage.h"

#define OUTBOX_SIZE 1024

struct client;
struct channel;

struct outbox {
	atomic_bool is_held;
	atomic_uint size;
	_Atomic uint64_t site; /* of the notes' tokens; 0 if any server will do */
	_Atomic uint64_t sent_at;
	uint32_t process;
	uint8_t bytes[OUTBOX_SIZE];
};

/* Follows a login: tells the server which node this is. */
int outbox_introduce(struct channel *channel, struct waiter *waiter);

/* Empties the outbox into `frame`, with `body` for its body, if it has notes for that server. */
bool outbox_take(struct channel *channel, struct frame *frame, void *body, size_t room);

void outbox_post(struct client *client, const struct usage_note *note, uint64_t site);

/* Posts what `usage` has counted, as this process's. Returns the bytes that it tells of. */
uint64_t outbox_post_own(struct client *client, struct call_tally *usage, enum way way,
			 uint64_t token, uint64_t site);

/* Sends what is there, since no request may follow. */
void outbox_send(struct client *client);

/* The same, unless it did so a moment ago: a run of small files then shares one send. */
void outbox_send_soon(struct client *client);

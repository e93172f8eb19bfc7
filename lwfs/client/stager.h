/*
 * Pipelined writes. Each is copied to a ring and is done as far as its caller knows. Runs of them
 * go to the server together, with several runs in flight.
 *
 * A stager mends nothing. After any error its owner has the mount drain the ring, which waits for
 * a server that is away and finds out what went wrong.
 */
#pragma once

#include "lwfs/client/client.h"
#include "lwfs/client/ring.h"

#define STAGED_WRITE_MAX (RING_SIZE / 2)

struct stager {
	struct ring *ring;
	struct client *client;
	struct channel *channel; /* held while replies are awaited */
	uint64_t token;
	uint64_t site; /* of the token; set after stager_start() */
	uint64_t base;
	struct ring_cursor unsent;
	unsigned awaited;
	int error;
	struct request batch[FRAME_BATCH_MAX]; /* here, to spare a small stack */
};

/* The ring has just been reset. `base` is the token's first unused position. */
void stager_start(struct stager *stager, struct ring *ring, struct client *client, uint64_t token,
		  uint64_t base);

/* Waits until a write of `length` bytes would not have to. A sealed ring gives -ECANCELED. */
int stager_make_room(struct stager *stager, size_t length, struct waiter *waiter);

/* Returns 0 if the write is in the ring, where it is safe whatever happens next. */
int stager_write(struct stager *stager, const void *data, size_t length, uint64_t offset,
		 struct waiter *waiter);

/* Its steps once there is room. The second does nothing unless enough has gathered for a run. */
int stager_keep(struct stager *stager, const void *data, size_t length, uint64_t offset);
void stager_send(struct stager *stager, struct waiter *waiter);
bool stager_has_run(const struct stager *stager);

/* Waits until all is confirmed. */
int stager_flush(struct stager *stager, struct waiter *waiter);

/* Lets go of the connection, whatever is still in the ring. */
void stager_stop(struct stager *stager);

/*
 * Writes that were accepted and are not yet confirmed. A ring lies in memory that its writer shares
 * with the mount, so the mount can take over at any moment, as when the writer dies or another
 * process needs the file. It does so by sealing the ring: each write is then either wholly inside,
 * or refused.
 *
 * Bytes are numbered from 0 in the order written. An extent says where in the file the bytes from
 * its position on belong.
 */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "lwfs/protocol.h"

#define RING_SIZE (2 * MIB)
#define RING_EXTENTS 1024

struct ring {
	_Atomic uint64_t head; /* the bytes written, and the seal */
	_Atomic uint64_t tail; /* the bytes confirmed */
	_Atomic uint64_t extent_count;
	atomic_bool attached;	/* the mount clears it when it is done with the content */
	atomic_bool was_passed; /* its writer has also written without it, so a fence is due */
	struct ring_extent {
		_Atomic uint64_t position;
		_Atomic uint64_t offset;
	} extents[RING_EXTENTS];
	alignas(4096) char data[RING_SIZE];
};

/* A stretch of a ring, to be read from `position` to `end`. */
struct ring_cursor {
	uint64_t position;
	uint64_t end;
	uint64_t extent; /* at or before the one that holds `position` */
	uint64_t extent_count;
};

/* Empties, unseals and attaches it. */
void ring_reset(struct ring *ring);

bool ring_is_empty(const struct ring *ring);
bool ring_has_room(const struct ring *ring, size_t length);

/* Returns false if it is sealed, else moves `cursor`'s end. The caller has seen to room. */
bool ring_append(struct ring *ring, struct ring_cursor *cursor, const void *data, size_t length,
		 uint64_t offset);

void ring_seal(struct ring *ring);

/*
 * These trust nothing in the ring, and give -EIO for nonsense. The first finds all that is not
 * confirmed in a sealed one. The second makes a WRITE_STAGED of the bytes at the cursor, and steps
 * over them; `base` is the position that the server knows byte 0 by.
 */
int ring_unconfirmed(const struct ring *ring, struct ring_cursor *cursor);
int ring_next_write(const struct ring *ring, struct ring_cursor *cursor, uint64_t base,
		    struct request *request);

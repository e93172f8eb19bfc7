/*
 * Pieces that are being copied to another member while in use. The store notes which parts are
 * written meanwhile, and for the last of those the piece is frozen: requests on it give -EBUSY.
 */
#pragma once

#include "hadafs/server/store/format.h"

#define GATES 64
#define CHUNK_SIZE MIB
#define CHUNK_CLASSES 16384 /* chunks that are so many apart share a bit */

struct departure {
	struct piece_id piece;
	bool is_frozen;
	atomic_bool is_reshaped; /* by more than a write, so it must all be copied again */
	_Atomic uint64_t written[CHUNK_CLASSES / 64];
	struct departure *next;
};

/* A request on a piece holds its file's gate, for reading, so that departures can wait it out. */
struct gate {
	pthread_rwlock_t lock;
	struct departure *departures;
};

void gates_init(struct gate gates[GATES]);

/* The caller sets `piece` and zeroes the rest, and keeps it until departure_end(). */
void departure_begin(struct gate gates[GATES], struct departure *departure);
void departure_freeze(struct gate gates[GATES], struct departure *departure);
void departure_end(struct gate gates[GATES], struct departure *departure);

/* Holds the gate until gate_leave(). Returns the piece's departure, or NULL. */
struct departure *gate_enter(struct gate gates[GATES], struct piece_id piece);
void gate_leave(struct gate gates[GATES], struct piece_id piece);

/* Comes after the write. */
void departure_note(struct departure *departure, uint64_t offset, uint64_t length);

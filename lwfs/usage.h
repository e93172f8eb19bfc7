/*
 * What a program did with an open file. Clients merge small writes and read ahead, so a server
 * can't tell. The client counts the program's own calls, and now and then makes a *note* of them
 * for the server; see docs/monitoring.md.
 */
#pragma once

#include <stdatomic.h>

#include "core/clock.h"
#include "core/util.h"
#include "core/wire.h"

enum direction {
	READING,
	WRITING,
	DIRECTIONS
};

/* The numbers are part of the protocol and of job records. */
enum way {
	WAY_FUSE,	/* a call that the kernel passed to the mount */
	WAY_PAGE_CACHE, /* the kernel's own reads and writeback, which hide the program's calls */
	WAY_LIBIO,
	WAY_UNMOUNTED,
	WAY_LIBRARY,
	WAY_COPY, /* made by the server */
	WAYS
};

#define SIZE_CLASSES 8
#define NODE_NAME_SIZE 64
#define PROGRAM_NAME_SIZE 16 /* as the kernel keeps it */

/* The first size that is too large for a class. The last has none. */
static inline uint64_t size_class_limit(unsigned size_class)
{
	return size_class < 3 ? UINT64_C(256) << 2 * size_class : UINT64_C(128) << 2 * size_class;
}

static inline unsigned size_class_of(uint64_t size)
{
	static const uint8_t by_log[] = {[8] = 1, 1, 2, 2, 3, 4, 4, 5, 5, 6, 6};
	unsigned log = 63 - (unsigned)__builtin_clzll(size | 1);

	return log < ARRAY_SIZE(by_log) ? by_log[log] : SIZE_CLASSES - 1;
}

/* A *cell* has the calls and the bytes of one class in one word, so that one addition counts both.
 */
#define CELL_CALL_BITS 20

static inline uint64_t cell_calls(uint64_t cell)
{
	return cell & ((1 << CELL_CALL_BITS) - 1);
}

static inline uint64_t cell_bytes(uint64_t cell)
{
	return cell >> CELL_CALL_BITS;
}

#define USAGE_PERIOD (250 * NS_PER_MS)

/* In place of the offset of an append. */
#define USAGE_IN_ORDER UINT64_MAX

/* One for each open. It starts zeroed, and any number of threads may count at once. */
struct call_tally {
	_Atomic uint64_t cells[DIRECTIONS][SIZE_CLASSES];
	_Atomic uint64_t jumps[DIRECTIONS]; /* calls that did not start where the last one ended */
	_Atomic uint64_t ends[DIRECTIONS];  /* of the last call; 0 before the first */
	_Atomic uint64_t due_at;
};

bool usage_is_due(struct call_tally *usage, uint64_t cell);

/* Counts bytes that belong to a call that is counted apart from them. */
void usage_count_part(struct call_tally *usage, enum direction direction, uint64_t offset,
		      size_t size, unsigned size_class);

/* Counts a call that moved `size` bytes. Returns whether it is time for a note. */
static inline bool usage_count(struct call_tally *usage, enum direction direction, uint64_t offset,
			       size_t size)
{
	uint64_t end = atomic_load_explicit(&usage->ends[direction], memory_order_relaxed);
	uint64_t cell = atomic_fetch_add_explicit(&usage->cells[direction][size_class_of(size)],
						  (uint64_t)size << CELL_CALL_BITS | 1,
						  memory_order_relaxed);

	if (offset != end && end && offset != USAGE_IN_ORDER)
		atomic_fetch_add_explicit(&usage->jumps[direction], 1, memory_order_relaxed);
	atomic_store_explicit(&usage->ends[direction], offset == USAGE_IN_ORDER ? 0 : offset + size,
			      memory_order_relaxed);

	/* When calls come fast, the clock is read at few of them. */
	return (cell_calls(cell) < 32 || cell_calls(cell) % 32 == 0) && usage_is_due(usage, cell);
}

struct usage_note {
	uint64_t token;
	uint32_t process; /* its id on its node */
	uint32_t way;
	const char *program;
	uint64_t cells[DIRECTIONS][SIZE_CLASSES];
	uint64_t jumps[DIRECTIONS];
};

/* Moves what has been counted into `note`. Returns false if that is nothing. */
bool usage_take(struct call_tally *usage, struct usage_note *note);

uint64_t usage_note_bytes(const struct usage_note *note, enum direction direction);

void usage_note_put(struct wire *wire, const struct usage_note *note);

/* Gives -EPROTO. The program's name points into the wire. */
int usage_note_get(struct wire *wire, struct usage_note *note);

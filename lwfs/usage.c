#include "lwfs/usage.h"

#include <errno.h>

/* So full a cell is emptied, well before its calls could overflow. */
#define CELL_CALLS_FULL (1 << (CELL_CALL_BITS - 2))

/* A burst may be over before a note is due by the clock. */
#define UNTOLD_MAX (4 * MIB)

static uint64_t untold_bytes(struct call_tally *usage)
{
	uint64_t bytes = 0;

	for (unsigned direction = 0; direction < DIRECTIONS; direction++)
		for (unsigned i = 0; i < SIZE_CLASSES; i++)
			bytes += cell_bytes(atomic_load_explicit(&usage->cells[direction][i],
								 memory_order_relaxed));
	return bytes;
}

bool usage_is_due(struct call_tally *usage, uint64_t cell)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &time);

	uint64_t now = (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
	uint64_t due_at = atomic_load_explicit(&usage->due_at, memory_order_relaxed);

	if (now < due_at)
		return cell_calls(cell) >= CELL_CALLS_FULL || untold_bytes(usage) >= UNTOLD_MAX;
	atomic_store_explicit(&usage->due_at, now + USAGE_PERIOD, memory_order_relaxed);
	return due_at != 0 || untold_bytes(usage) >= UNTOLD_MAX;
}

void usage_count_part(struct call_tally *usage, enum direction direction, uint64_t offset,
		      size_t size, unsigned size_class)
{
	uint64_t end = atomic_exchange(&usage->ends[direction],
				       offset == USAGE_IN_ORDER ? 0 : offset + size);

	usage->cells[direction][size_class] += (uint64_t)size << CELL_CALL_BITS;
	if (offset != end && end && offset != USAGE_IN_ORDER)
		usage->jumps[direction]++;
}

static uint64_t take(_Atomic uint64_t *word)
{
	return atomic_load_explicit(word, memory_order_relaxed) ? atomic_exchange(word, 0) : 0;
}

bool usage_take(struct call_tally *usage, struct usage_note *note)
{
	uint64_t any = 0;

	for (unsigned direction = 0; direction < DIRECTIONS; direction++) {
		any |= note->jumps[direction] = take(&usage->jumps[direction]);
		for (unsigned i = 0; i < SIZE_CLASSES; i++)
			any |= note->cells[direction][i] = take(&usage->cells[direction][i]);
	}
	return any;
}

uint64_t usage_note_bytes(const struct usage_note *note, enum direction direction)
{
	uint64_t bytes = 0;

	for (unsigned i = 0; i < SIZE_CLASSES; i++)
		bytes += cell_bytes(note->cells[direction][i]);
	return bytes;
}

void usage_note_put(struct wire *wire, const struct usage_note *note)
{
	wire_put64(wire, note->token);
	wire_put32(wire, note->process);
	wire_put16(wire, (uint16_t)note->way);
	wire_put_string(wire, note->program);
	for (unsigned direction = 0; direction < DIRECTIONS; direction++) {
		uint16_t present = 0;

		for (unsigned i = 0; i < SIZE_CLASSES; i++)
			present |= (note->cells[direction][i] != 0) << i;
		wire_put32(wire, (uint32_t)note->jumps[direction]);
		wire_put16(wire, present);
		for (unsigned i = 0; i < SIZE_CLASSES; i++)
			if (note->cells[direction][i])
				wire_put64(wire, note->cells[direction][i]);
	}
}

int usage_note_get(struct wire *wire, struct usage_note *note)
{
	*note = (struct usage_note){.token = wire_get64(wire)};
	note->process = wire_get32(wire);
	note->way = wire_get16(wire);
	note->program = wire_get_string(wire);
	for (unsigned direction = 0; direction < DIRECTIONS; direction++) {
		note->jumps[direction] = wire_get32(wire);

		uint16_t present = wire_get16(wire);

		wire->failed |= present >> SIZE_CLASSES;
		for (unsigned i = 0; i < SIZE_CLASSES; i++)
			if (present >> i & 1)
				note->cells[direction][i] = wire_get64(wire);
	}
	if (wire->failed || note->way >= WAYS || !note->program ||
	    strlen(note->program) >= PROGRAM_NAME_SIZE)
		return -EPROTO;
	return 0;
}

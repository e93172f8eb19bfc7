/* The ring against a model that remembers, for each byte, its value and its place in the file. */
#include <errno.h>

#include "lwfs/client/ring.h"
#include "tests/unit/unit.h"

#define BASE 1000
#define MODEL_SIZE (8 * RING_SIZE)

struct bench {
	struct ring ring;
	struct ring_cursor writer;
	struct dice dice;
	uint64_t written;
	uint8_t bytes[MODEL_SIZE];
	uint32_t offsets[MODEL_SIZE];
};

static void begin_again(struct bench *bench)
{
	ring_reset(&bench->ring);
	bench->writer = (struct ring_cursor){0};
	bench->written = 0;
}

/* What an earlier use left in the extents must not matter. */
static int bench_start(void **state)
{
	struct bench *bench = *state = aligned_alloc(alignof(struct bench), sizeof(*bench));

	bench->dice = dice_start();
	dice_fill(&bench->dice, &bench->ring, offsetof(struct ring, data));
	begin_again(bench);
	return 0;
}

static int bench_stop(void **state)
{
	free(*state);
	return 0;
}

#define bench_test(test) cmocka_unit_test_setup_teardown(test, bench_start, bench_stop)

static bool append(struct bench *bench, size_t length, uint32_t offset)
{
	uint8_t *bytes = bench->bytes + bench->written;

	dice_fill(&bench->dice, bytes, length);
	for (size_t i = 0; i < length; i++)
		bench->offsets[bench->written + i] = offset + i;
	if (!ring_append(&bench->ring, &bench->writer, bytes, length, offset))
		return false;
	bench->written += length;
	return true;
}

/* Reads to the cursor's end, which must give every byte from `position` on. Counts the writes. */
static unsigned replay(struct bench *bench, struct ring_cursor *cursor, uint64_t position)
{
	unsigned writes = 0;

	for (struct request write; cursor->position < cursor->end; writes++) {
		uint32_t placed = 0;

		assert_int_equal(ring_next_write(&bench->ring, cursor, BASE, &write), 0);
		assert_int_equal(write.op, OP_WRITE_STAGED);
		assert_int_equal(write.position, BASE + position);
		assert_in_range(write.data_length, 1, min(IO_MAX, bench->written - position));
		assert_true(!memcmp(write.data, bench->bytes + position, write.data_length));
		while (placed < write.data_length &&
		       bench->offsets[position + placed] == write.offset + placed)
			placed++;
		assert_int_equal(placed, write.data_length);
		position += placed;
	}
	assert_int_equal(position, bench->written);
	return writes;
}

static unsigned replay_unconfirmed(struct bench *bench)
{
	struct ring_cursor cursor;

	assert_int_equal(ring_unconfirmed(&bench->ring, &cursor), 0);
	return replay(bench, &cursor, bench->ring.tail);
}

/* Writes of up to `bits` bits of length. When there is no room, some are sent and confirmed. */
static void write_at_random(struct bench *bench, unsigned bits, unsigned count)
{
	struct dice *dice = &bench->dice;
	struct ring *ring = &bench->ring;
	uint32_t offset = 0;

	for (; count && bench->written + RING_SIZE < MODEL_SIZE; count--) {
		size_t length = dice_number(dice, bits) + 1;

		while (!ring_has_room(ring, length)) {
			assert_false(ring_is_empty(ring));
			replay_unconfirmed(bench);
			replay(bench, &bench->writer, bench->writer.position);
			ring->tail += 1 + dice_throw(dice, bench->written - ring->tail);
		}
		if (dice_throw(dice, 3))
			offset = dice_number(dice, 30);
		assert_true(append(bench, length, offset));
		offset += length;
	}
}

static void replay_gives_each_unconfirmed_byte_its_place(void **state)
{
	struct bench *bench = *state;

	for (unsigned bits = 2; bits <= 20; bits += 6) {
		begin_again(bench);
		write_at_random(bench, bits, 8 * RING_EXTENTS);
		assert_true(bench->ring.tail > 0);
		ring_seal(&bench->ring);
		assert_true(replay_unconfirmed(bench) > 0);
	}
}

static void adjoining_writes_are_replayed_as_one(void **state)
{
	for (uint32_t i = 0; i < 2 * RING_EXTENTS; i++)
		assert_true(append(*state, 3, 7 + 3 * i));
	assert_int_equal(replay_unconfirmed(*state), 1);
}

static void write_that_wraps_is_replayed_in_two(void **state)
{
	struct bench *bench = *state;

	assert_true(append(bench, RING_SIZE - 1, 0));
	bench->ring.tail = RING_SIZE - 1;
	assert_true(append(bench, 10, 5));
	assert_int_equal(replay_unconfirmed(bench), 2);
}

static void room_ends_with_the_last_byte(void **state)
{
	struct bench *bench = *state;

	assert_true(ring_has_room(&bench->ring, RING_SIZE));
	assert_true(append(bench, RING_SIZE, 0));
	assert_false(ring_has_room(&bench->ring, 1));
	assert_int_equal(replay_unconfirmed(bench), RING_SIZE / IO_MAX);
	bench->ring.tail = 5;
	assert_true(ring_has_room(&bench->ring, 5));
	assert_false(ring_has_room(&bench->ring, 6));
}

static void room_ends_with_the_last_extent_until_the_oldest_is_confirmed(void **state)
{
	struct bench *bench = *state;

	for (uint32_t i = 0; i < RING_EXTENTS; i++) {
		assert_true(ring_has_room(&bench->ring, 2));
		assert_true(append(bench, 2, 10 * i));
	}
	assert_int_equal(replay_unconfirmed(bench), RING_EXTENTS);
	bench->ring.tail = 1;
	assert_false(ring_has_room(&bench->ring, 1));
	bench->ring.tail = 2;
	assert_true(ring_has_room(&bench->ring, 1));
}

static void sealed_ring_refuses_writes_until_it_is_reset(void **state)
{
	struct bench *bench = *state;

	assert_true(append(bench, 10, 0));
	ring_seal(&bench->ring);
	assert_false(append(bench, 10, 10));
	assert_false(append(bench, 10, 99));
	assert_false(ring_is_empty(&bench->ring));
	assert_int_equal(replay_unconfirmed(bench), 1);

	bench->ring.tail = 10;
	assert_true(ring_is_empty(&bench->ring));
	assert_int_equal(replay_unconfirmed(bench), 0);

	bench->ring.attached = false;
	begin_again(bench);
	assert_true(bench->ring.attached);
	assert_true(append(bench, 10, 0));
}

/* As when the writer dies, or the seal comes, just before the head would move. */
static void write_that_never_moved_the_head_is_not_replayed(void **state)
{
	struct bench *bench = *state;

	assert_true(append(bench, 10, 0));
	assert_true(append(bench, 10, 99));
	bench->ring.head = bench->written = 10;
	ring_seal(&bench->ring);
	assert_int_equal(replay_unconfirmed(bench), 1);
}

static void impossible_counts_give_eio(void **state)
{
	static const struct {
		uint64_t head, tail, extent_count;
	} cases[] = {
		{5, 6, 1},
		{RING_SIZE + 1, 0, 1},
		{INT64_MAX, INT64_MAX - 1, 1},
		{5, 0, 0},
	};
	struct bench *bench = *state;
	struct ring_cursor cursor;

	assert_true(append(bench, 5, 0));
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		bench->ring.head = cases[i].head;
		bench->ring.tail = cases[i].tail;
		bench->ring.extent_count = cases[i].extent_count;
		assert_int_equal(ring_unconfirmed(&bench->ring, &cursor), -EIO);
	}
}

/* Near `likely`, near an end of the range, or anything. */
static uint64_t nonsense(struct dice *dice, uint64_t likely)
{
	uint64_t origins[] = {likely, likely, likely, 0, INT64_MAX, dice_number(dice, 64)};
	uint64_t origin = dice_pick(dice, origins);
	uint64_t distance = dice_number(dice, 22);

	return dice_throw(dice, 4) ? origin + distance : origin - distance;
}

static void scribble(struct dice *dice, struct ring *ring, uint64_t extent, uint64_t position)
{
	ring->extents[extent % RING_EXTENTS].position = nonsense(dice, position);
	ring->extents[extent % RING_EXTENTS].offset = nonsense(dice, 0);
}

/* The writer goes on scribbling while the ring is read. */
static void nonsense_never_leads_out_of_the_ring_or_in_circles(void **state)
{
	struct bench *bench = *state;
	struct dice *dice = &bench->dice;
	struct ring *ring = &bench->ring;
	unsigned writes = 0, refusals = 0;

	for (int round = 0; round < 20000; round++) {
		struct ring_cursor cursor;
		struct request write;

		ring->tail = nonsense(dice, 0);
		ring->head = nonsense(dice, ring->tail);
		ring->extent_count = nonsense(dice, 0);
		for (unsigned back = dice_throw(dice, 8); back; back--)
			scribble(dice, ring, ring->extent_count - back, ring->tail);

		int error = ring_unconfirmed(ring, &cursor);

		assert_true(cursor.end - cursor.position <= RING_SIZE);
		assert_true(cursor.extent_count - cursor.extent <= RING_EXTENTS);
		for (uint64_t position; !error && (position = cursor.position) < cursor.end;) {
			scribble(dice, ring, cursor.extent + dice_throw(dice, 3), position);
			error = ring_next_write(ring, &cursor, UINT64_C(1) << 62, &write);
			if (error)
				break;
			assert_in_range(cursor.position, position + 1, cursor.end);
			assert_in_range(write.data_length, 1, IO_MAX);
			assert_in_range((const char *)write.data - ring->data, 0,
					RING_SIZE - write.data_length);
			assert_in_range(write.offset, 0, INT64_MAX - write.data_length);
			assert_in_range(write.position, 0, INT64_MAX - write.data_length);
			writes++;
		}
		assert_true(!error || error == -EIO);
		refusals += error != 0;
	}
	assert_true(writes > 1000 && refusals > 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		bench_test(replay_gives_each_unconfirmed_byte_its_place),
		bench_test(adjoining_writes_are_replayed_as_one),
		bench_test(write_that_wraps_is_replayed_in_two),
		bench_test(room_ends_with_the_last_byte),
		bench_test(room_ends_with_the_last_extent_until_the_oldest_is_confirmed),
		bench_test(sealed_ring_refuses_writes_until_it_is_reset),
		bench_test(write_that_never_moved_the_head_is_not_replayed),
		bench_test(impossible_counts_give_eio),
		bench_test(nonsense_never_leads_out_of_the_ring_or_in_circles),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

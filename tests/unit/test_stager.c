/* Staged writes to the real server, against a copy of the file kept in memory. */
#include "lwfs/client/stager.h"
#include "tests/unit/rig.h"

#define FILE_MAX (4 * MIB)

static struct ring ring;

struct writer {
	struct stager stager;
	struct dice dice;
	size_t size;
	uint8_t model[FILE_MAX];
	uint8_t source[2 * STAGED_WRITE_MAX];
};

/* The caller frees it. */
static struct writer *writer_start(struct user *user)
{
	struct writer *writer = calloc(1, sizeof(*writer));

	writer->dice = dice_start();
	dice_fill(&writer->dice, writer->source, sizeof(writer->source));
	ring_reset(&ring);
	stager_start(&writer->stager, &ring, &user->client, user_create(user, "f"), 0);
	return writer;
}

/* The model takes only what the stager accepts. */
static int stage(struct writer *writer, size_t length, size_t offset)
{
	const uint8_t *data = writer->source + dice_throw(&writer->dice, STAGED_WRITE_MAX);
	struct waiter waiter = waiter_for(RIG_PATIENCE);
	int error = stager_write(&writer->stager, data, length, offset, &waiter);

	if (!error && length) {
		memcpy(writer->model + offset, data, length);
		writer->size = max(writer->size, offset + length);
	}
	return error;
}

/* Stops at the first error. A length has up to `bits` bits. */
static int stage_at_random(struct writer *writer, unsigned count, unsigned bits)
{
	int error = 0;

	for (size_t offset = 0; !error && count; count--) {
		size_t length = dice_number(&writer->dice, bits) + 1;

		if (offset + length > FILE_MAX || dice_throw(&writer->dice, 2))
			offset = dice_throw(&writer->dice, FILE_MAX - length);
		error = stage(writer, length, offset);
		offset += length;
	}
	return error;
}

static int flush(struct writer *writer)
{
	struct waiter waiter = waiter_for(RIG_PATIENCE);

	return stager_flush(&writer->stager, &waiter);
}

static void assert_file_matches(const struct writer *writer)
{
	AUTO_CLOSE int fd = open(EXPORT "/f", O_RDONLY);
	AUTO_FREE uint8_t *content = malloc(FILE_MAX + 1);

	assert_int_equal(read(fd, content, FILE_MAX + 1), writer->size);
	assert_true(!memcmp(content, writer->model, writer->size));
}

/* Does the mount's part after a stager gave up, with an ordinary request for each write. */
static void assert_nothing_is_lost(struct user *user, struct writer *writer, uint64_t token)
{
	struct ring_cursor cursor;

	assert_false(user->client.taken[0]);
	ring_seal(&ring);
	assert_int_equal(ring_unconfirmed(&ring, &cursor), 0);
	assert_true(cursor.position < cursor.end);
	for (struct request write; cursor.position < cursor.end;) {
		assert_int_equal(ring_next_write(&ring, &cursor, writer->stager.base, &write), 0);
		write.token = token;
		write.floor = write.position;
		assert_int_equal(user_ask(user, &write), 0);
	}
	assert_file_matches(writer);
}

/* Each round uses the ring anew, and carries on from the token's last position. */
static void random_writes_agree_with_a_model(void **state)
{
	AUTO_FREE struct writer *writer = writer_start(ME);
	struct stager *stager = &writer->stager;

	for (unsigned bits = 20; bits; bits -= 5) {
		assert_int_equal(stage_at_random(writer, bits == 20 ? 300 : 3000, bits), 0);
		assert_int_equal(flush(writer), 0);
		assert_true(ring_is_empty(&ring));
		assert_false(ME->client.taken[0]);
		assert_file_matches(writer);

		uint64_t base = stager->base + ring.tail;

		ring_reset(&ring);
		stager_start(stager, &ring, &ME->client, stager->token, base);
	}
}

static void small_writes_in_order_reach_the_server_as_one(void **state)
{
	AUTO_FREE struct writer *writer = writer_start(ME);
	uint64_t before = rig_await(RIG, 1, 1).requests;

	for (size_t i = 0; i < 1000; i++)
		assert_int_equal(stage(writer, 10, 10 * i), 0);
	assert_int_equal(flush(writer), 0);
	assert_int_equal(rig_await(RIG, 1, 1).requests, before + 1);
	assert_file_matches(writer);
}

static void write_never_takes_the_room_of_one_that_is_unconfirmed(void **state)
{
	AUTO_FREE struct writer *writer = writer_start(ME);

	RIG->forced_error = -ENOSPC;
	assert_int_equal(stage(writer, STAGED_WRITE_MAX, 0) ?: stage(writer, 1, 5), 0);
	assert_int_equal(stage(writer, STAGED_WRITE_MAX, 9), -ECANCELED);
	assert_nothing_is_lost(ME, writer, writer->stager.token);
}

static void reply_confirms_only_its_own_run(void **state)
{
	AUTO_FREE struct writer *writer = writer_start(ME);
	struct waiter waiter = waiter_for(RIG_PATIENCE);

	stager_start(&writer->stager, &ring, &ME->client, writer->stager.token, 12345);
	for (size_t i = 0; i < RING_SIZE / STAGED_WRITE_MAX; i++)
		assert_int_equal(stage(writer, STAGED_WRITE_MAX, i), 0);
	assert_int_equal(stager_make_room(&writer->stager, 1, &waiter), 0);
	assert_int_equal(ring.tail, STAGED_WRITE_MAX);
	assert_int_equal(flush(writer), 0);
	assert_file_matches(writer);
}

static void empty_writes_leave_no_reply_to_wait_for(void **state)
{
	AUTO_FREE struct writer *writer = writer_start(ME);

	for (size_t i = 0; i < 2 * FRAME_BATCH_MAX; i++)
		assert_int_equal(stage(writer, 0, i), 0);
	assert_int_equal(writer->stager.awaited, 0);
	assert_int_equal(stage(writer, 5, 0), 0);
	assert_int_equal(flush(writer), 0);
	assert_file_matches(writer);
}

static void stopping_with_a_run_in_flight_leaves_the_client_usable(void **state)
{
	AUTO_FREE struct writer *writer = writer_start(ME);

	assert_int_equal(stage(writer, STAGED_WRITE_MAX, 0), 0);
	assert_int_equal(stage(writer, 10, 5), 0);
	assert_int_equal(writer->stager.awaited, 1);
	stager_stop(&writer->stager);
	assert_null(ME->client.channels[0]->link); /* it would bring the next user a stray reply */
	assert_nothing_is_lost(ME, writer, writer->stager.token);
}

static void severed_connection_gives_an_error_and_loses_nothing(void **state)
{
	AUTO_FREE struct writer *writer = writer_start(ME);

	assert_int_equal(stage_at_random(writer, 100, 20) ?: flush(writer), 0);
	RIG->loses_reply = ME;
	assert_int_equal(stage_at_random(writer, 100, 20) ?: flush(writer), -ENOTCONN);
	assert_int_equal(stage(writer, 1, 0), -ENOTCONN);
	assert_nothing_is_lost(ME, writer, writer->stager.token);
}

static void stopped_server_gives_an_error_and_loses_nothing(void **state)
{
	AUTO_FREE struct writer *writer = writer_start(ME);

	assert_int_equal(stage_at_random(writer, 100, 20), 0);
	rig_restart(RIG);
	assert_int_equal(stage_at_random(writer, 100, 20) ?: flush(writer), -ENOTCONN);
	assert_nothing_is_lost(ME, writer, user_create(ME, "f"));
}

static void write_that_the_server_refuses_is_not_confirmed(void **state)
{
	AUTO_FREE struct writer *writer = writer_start(ME);

	RIG->forced_error = -ENOSPC;
	assert_int_equal(stage(writer, 10, 0) ?: stage(writer, 10, 50), 0);
	assert_int_equal(flush(writer), -ECANCELED);
	assert_int_equal(ring.tail, 0);
	assert_nothing_is_lost(ME, writer, writer->stager.token);
}

static void sealed_ring_ends_the_staging(void **state)
{
	AUTO_FREE struct writer *writer = writer_start(ME);

	assert_int_equal(stage(writer, STAGED_WRITE_MAX, 0) ?: stage(writer, 10, 5), 0);
	ring_seal(&ring);
	assert_int_equal(stage(writer, 10, 0), -ECANCELED);
	assert_int_equal(flush(writer), -ECANCELED);
	assert_nothing_is_lost(ME, writer, writer->stager.token);
}

/* The mount answers a write on the strength of that room. */
static void sealed_ring_has_no_room(void **state)
{
	AUTO_FREE struct writer *writer = writer_start(ME);
	struct waiter waiter = waiter_for(NS_PER_SECOND);

	ring_seal(&ring);
	assert_int_equal(stager_make_room(&writer->stager, 1, &waiter), -ECANCELED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(random_writes_agree_with_a_model),
		rig_test(small_writes_in_order_reach_the_server_as_one),
		rig_test(write_never_takes_the_room_of_one_that_is_unconfirmed),
		rig_test(reply_confirms_only_its_own_run),
		rig_test(empty_writes_leave_no_reply_to_wait_for),
		rig_test(stopping_with_a_run_in_flight_leaves_the_client_usable),
		rig_test(severed_connection_gives_an_error_and_loses_nothing),
		rig_test(stopped_server_gives_an_error_and_loses_nothing),
		rig_test(write_that_the_server_refuses_is_not_confirmed),
		rig_test(sealed_ring_ends_the_staging),
		rig_test(sealed_ring_has_no_room),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

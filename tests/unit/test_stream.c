/* Frames on a stream socket, however the bytes are cut up or held back. */
#include <errno.h>
#include <sys/mman.h>

#include "core/guest.h"
#include "core/stream.h"
#include "core/wire.h"
#include "tests/unit/unit.h"

#define PATIENCE (20 * NS_PER_SECOND)

/* Two links, joined. A test may also use their descriptors. */
struct pair {
	struct link *near, *far;
	struct payload payload;
	struct waiter waiter;
	struct dice dice;
	char noise[2 * FRAME_BULK_MAX];
	char taken[FRAME_BULK_MAX];
};

static int pair_start(void **state)
{
	struct pair *pair = *state = calloc(1, sizeof(*pair));
	int fds[2];

	pair->waiter = waiter_for(PATIENCE);
	pair->dice = dice_start();
	dice_fill(&pair->dice, pair->noise, sizeof(pair->noise));
	return socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds) ||
	       stream_link_new(fds[0], 0, &pair->near) || stream_link_new(fds[1], 0, &pair->far) ||
	       payload_init(&pair->payload);
}

static int pair_stop(void **state)
{
	AUTO_FREE struct pair *pair = *state;

	pair->near->ops->close(pair->near);
	pair->far->ops->close(pair->far);
	payload_destroy(&pair->payload);
	return 0;
}

#define pair_test(test) cmocka_unit_test_setup_teardown(test, pair_start, pair_stop)

static void put_header(struct wire *wire, uint32_t body_length, uint32_t bulk_length, uint64_t id)
{
	wire_put32(wire, body_length);
	wire_put32(wire, bulk_length);
	wire_put64(wire, id);
	wire_put16(wire, 0x0102);
	wire_put16(wire, 0x0304);
	wire_put32(wire, 0x05060708);
}

static void feed(struct pair *pair, const void *bytes, size_t size)
{
	assert_int_equal(write(pair->far->fd, bytes, size), size);
}

static void feed_header(struct pair *pair, uint32_t body_length, uint32_t bulk_length)
{
	uint8_t header[STREAM_HEADER_SIZE];
	struct wire wire = wire_over(header, sizeof(header));

	put_header(&wire, body_length, bulk_length, 1);
	feed(pair, header, sizeof(header));
}

/* Takes the frames that are here, leaving their bulk data. Returns the id of the next. */
static uint64_t take_frames(struct link *link, uint64_t id)
{
	struct frame frame;
	int error;

	while ((error = link->ops->receive(link, &frame, NULL)) == 0) {
		assert_int_equal(frame.id, id++);
		assert_true(frame.type == 0x0102 && frame.flags == 0x0304);
		assert_int_equal(frame.status, 0x05060708);
		assert_int_equal(frame.body_length, 4);
		assert_memory_equal(frame.body, "body", 4);
	}
	assert_int_equal(error, -EAGAIN);
	return id;
}

static void frames_may_be_split_at_any_byte(void **state)
{
	const size_t head = STREAM_HEADER_SIZE + 4, whole = head + 5;
	struct pair *pair = *state;
	uint8_t bytes[3 * (STREAM_HEADER_SIZE + 9)];
	struct wire wire = wire_over(bytes, sizeof(bytes));

	for (uint64_t id = 0; id < 3; id++) {
		put_header(&wire, 4, 5, id);
		wire_put(&wire, "bodybulk.", 9);
	}
	for (size_t split = 0; split <= sizeof(bytes); split++) {
		feed(pair, bytes, split);

		uint64_t early = take_frames(pair->near, 0);

		assert_int_equal(early, (split + whole - head) / whole);
		feed(pair, bytes + split, sizeof(bytes) - split);
		assert_int_equal(take_frames(pair->near, early), 3);
	}
}

static void oversized_frame_is_refused_by_its_header(void **state UNUSED)
{
	static const uint32_t lengths[][2] = {
		{FRAME_BODY_MAX + 1, 0}, {0, FRAME_BULK_MAX + 1}, {UINT32_MAX, 0}, {1, UINT32_MAX}};

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		struct frame frame;
		void *fresh;

		assert_int_equal(pair_start(&fresh), 0);

		struct pair *pair = fresh;

		feed_header(pair, lengths[i][0], lengths[i][1]);
		assert_int_equal(pair->near->ops->receive(pair->near, &frame, NULL), -EMSGSIZE);
		pair_stop(&fresh);
	}
}

static void end_in_the_middle_of_bulk_data_is_an_error(void **state)
{
	struct pair *pair = *state;
	struct link *link = pair->near;
	struct frame frame;

	feed_header(pair, 0, FRAME_BULK_MAX);
	assert_int_equal(link->ops->receive(link, &frame, NULL), 0);
	feed(pair, "abc", 3);
	pair->far->ops->sever(pair->far);
	assert_int_equal(link->ops->receive_piece(link, &pair->payload, &pair->waiter),
			 -ECONNRESET);
}

/* The payload holds the start of the noise, and is far too large for the socket. */
static void reply_to_a_slow_reader(struct pair *pair)
{
	const struct frame reply = {.id = 7, .body = "body", .body_length = 4};
	const size_t step = 4 * KIB;
	size_t length = pair->payload.length;
	struct link *server = pair->far;
	struct link *client = pair->near;
	struct frame frame;

	setsockopt(server->fd, SOL_SOCKET, SO_SNDBUF, &(int){32 * KIB}, sizeof(int));

	int error = server->ops->reply(server, &reply, &pair->payload);

	assert_int_equal(error, -EINPROGRESS);
	payload_clear(&pair->payload);
	memset(pair->payload.memory, 0, PAYLOAD_MAX); /* its thread goes on to other requests */
	assert_int_equal(client->ops->receive(client, &frame, NULL), 0);
	assert_int_equal(frame.bulk_length, length);
	assert_memory_equal(frame.body, "body", 4);
	for (size_t done = 0; done < length; done += step) {
		if (error == -EINPROGRESS)
			error = server->ops->flush(server);
		assert_int_equal(client->ops->receive_bulk(client, pair->taken + done, step, NULL),
				 0);
	}
	assert_int_equal(error, 0);
	assert_true(memcmp(pair->taken, pair->noise, length) == 0);
	assert_true(client->ops->is_quiet(client));
}

static void reply_from_memory_is_kept_for_a_slow_reader(void **state)
{
	struct pair *pair = *state;

	memcpy(pair->payload.memory, pair->noise, PAYLOAD_MAX);
	payload_filled(&pair->payload, PAYLOAD_MAX);
	reply_to_a_slow_reader(pair);
}

static void reply_from_a_file_is_kept_for_a_slow_reader(void **state)
{
	struct pair *pair = *state;
	AUTO_CLOSE int file = memfd_create("noise", MFD_CLOEXEC);

	assert_int_equal(write(file, pair->noise, 512 * KIB), 512 * KIB);
	assert_int_equal(payload_read(&pair->payload, file, 0, PAYLOAD_MAX), 0);
	assert_int_equal(pair->payload.length, 512 * KIB);
	reply_to_a_slow_reader(pair);
}

static void guest_leaves_alone_whatever_took_its_number(void **state)
{
	struct pair *pair = *state;
	struct link *guest;
	uint64_t cookie;
	int fd = guest_adopt(socket(AF_UNIX, SOCK_STREAM, 0), &cookie);

	assert_int_equal(stream_link_new(fd, cookie, &guest), 0);
	assert_int_equal(dup2(pair->far->fd, fd), fd);
	assert_int_equal(guest->ops->send(guest, &(struct frame){0}, 1, NULL), -ECONNABORTED);
	guest->ops->close(guest);
	assert_true(pair->near->ops->is_quiet(pair->near));
	assert_int_equal(close(fd), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		pair_test(frames_may_be_split_at_any_byte),
		cmocka_unit_test(oversized_frame_is_refused_by_its_header),
		pair_test(end_in_the_middle_of_bulk_data_is_an_error),
		pair_test(reply_from_memory_is_kept_for_a_slow_reader),
		pair_test(reply_from_a_file_is_kept_for_a_slow_reader),
		pair_test(guest_leaves_alone_whatever_took_its_number),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Requests, replies and directory entries on the wire. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "lwfs/protocol.h"
#include "tests/unit/unit.h"

#define ROUNDS 20000

static const char *const names[] = {"a", "...", ".a/b./..c", "caf\xc3\xa9 \n\xff", "a/b/c"};

static enum op any_op(struct dice *dice)
{
	enum op op;

	do
		op = OP_LOOKUP + dice_throw(dice, OP_LIMIT - OP_LOOKUP);
	while (op > OP_REMOVEXATTR && op < OP_KEEP);
	return op;
}

static struct timespec any_time(struct dice *dice)
{
	return (struct timespec){(time_t)dice_number(dice, 64), dice_throw(dice, NS_PER_SECOND)};
}

static struct attr any_attr(struct dice *dice)
{
	struct attr attr;

	dice_fill(dice, &attr, sizeof(attr));
	attr.mode = dice_throw(dice, 4) ? S_IFREG | dice_throw(dice, 010000) : 0;
	attr.size = dice_number(dice, 63);
	attr.atime = any_time(dice);
	attr.mtime = any_time(dice);
	attr.ctime = any_time(dice);
	return attr;
}

static struct file_ref any_ref(struct dice *dice)
{
	const char *paths[] = {NULL, "", dice_pick(dice, names)};

	return (struct file_ref){{dice_number(dice, 64), dice_number(dice, 64)},
				 dice_pick(dice, paths)};
}

static struct lock any_lock(struct dice *dice)
{
	uint64_t last = dice_number(dice, 63);

	return (struct lock){dice_number(dice, 64), last / 2, last, dice_throw(dice, 3)};
}

/* Every field is set, whether or not the operation uses it. */
static struct frame any_request(struct dice *dice, uint8_t body[KIB])
{
	struct frame frame;
	struct request request = {
		.op = any_op(dice),
		.file = any_ref(dice),
		.name = dice_pick(dice, names),
		.other_file = any_ref(dice),
		.other_name = dice_pick(dice, names),
		.token = dice_number(dice, 64),
		.offset = dice_number(dice, 63),
		.length = dice_number(dice, 20),
		.other_token = dice_number(dice, 64),
		.other_offset = dice_number(dice, 63),
		.position = dice_number(dice, 63),
		.floor = dice_number(dice, 63),
		.umask = dice_throw(dice, 01000),
		.attr = any_attr(dice),
		.lock = any_lock(dice),
	};

	assert_int_equal(request_encode(&request, body, KIB, &frame), 0);
	return frame;
}

static struct frame any_reply(struct dice *dice, uint8_t body[REPLY_BODY_MAX])
{
	enum op op = any_op(dice);
	struct reply reply;

	dice_fill(dice, &reply, sizeof(reply));
	reply.attr = any_attr(dice);
	reply.directory = any_attr(dice);
	reply.displaced = any_attr(dice);
	reply.lock = any_lock(dice);
	return (struct frame){
		.type = op, .body = body, .body_length = (uint32_t)reply_encode(op, &reply, body)};
}

/* Returns whether the frame is taken. If it is, it must be the one way to say what it says. */
static bool request_is_taken(const struct frame *frame)
{
	struct request request;
	struct frame again;
	uint8_t body[KIB];

	if (request_decode(frame, &request))
		return false;
	assert_int_equal(request_encode(&request, body, sizeof(body), &again), 0);
	assert_int_equal(again.body_length, frame->body_length);
	assert_memory_equal(body, frame->body, frame->body_length);
	return true;
}

static bool reply_is_taken(const struct frame *frame)
{
	uint8_t body[REPLY_BODY_MAX];
	struct reply reply = {0};

	if (reply_decode(frame, &reply))
		return false;
	assert_int_equal(reply_encode(frame->type, &reply, body), frame->body_length);
	assert_memory_equal(body, frame->body, frame->body_length);
	assert_in_range(reply.lock.type, LOCK_TYPE_NONE, LOCK_TYPE_EXCLUSIVE);
	return true;
}

static void try_variations(struct dice *dice, struct frame frame,
			   bool (*is_taken)(const struct frame *frame))
{
	uint32_t whole = frame.body_length;

	assert_true(is_taken(&frame));
	frame.body_length = dice_throw(dice, whole);
	assert_true(whole == 0 || !is_taken(&frame));
	frame.body_length = whole + 1;
	assert_false(is_taken(&frame));
	frame.body_length = whole;

	AUTO_FREE uint8_t *damaged = dice_damage(dice, frame.body, &frame.body_length);

	frame.body = damaged;
	is_taken(&frame);
}

static void request_is_read_exactly_or_refused(void **state UNUSED)
{
	struct dice dice = dice_start();
	uint8_t body[KIB] = {0};

	for (int round = 0; round < ROUNDS; round++)
		try_variations(&dice, any_request(&dice, body), request_is_taken);
}

static void reply_is_read_exactly_or_refused(void **state UNUSED)
{
	struct dice dice = dice_start();
	uint8_t body[REPLY_BODY_MAX] = {0};

	for (int round = 0; round < ROUNDS; round++)
		try_variations(&dice, any_reply(&dice, body), reply_is_taken);
}

/* request_encode() frames even a request that it refuses. */
static int verdict_on(const struct request *request)
{
	static uint8_t body[FRAME_BODY_MAX];
	struct request decoded;
	struct frame frame;
	int sent = request_encode(request, body, sizeof(body), &frame);

	assert_int_equal(request_decode(&frame, &decoded), sent ? -EPROTO : 0);
	return sent;
}

#define verdict(...) verdict_on(&(struct request){.op = __VA_ARGS__})

static void layout_is_that_of_the_manual(void **state UNUSED)
{
	static const char expected[] = "\1\0\0\0"
				       "\2\0\0\0\0\0\0\0"
				       "\3\0\0\0\0\0\0\0"
				       "\0\0"
				       "\3\0ab";
	struct request lookup = {.op = OP_LOOKUP, .flags = 1, .file.id = {2, 3}, .name = "ab"};
	struct frame frame;
	uint8_t body[64];

	assert_int_equal(request_encode(&lookup, body, sizeof(body), &frame), 0);
	assert_int_equal(frame.type, 16);
	assert_int_equal(frame.body_length, sizeof(expected));
	assert_memory_equal(body, expected, sizeof(expected));
}

static void path_is_taken_only_if_every_part_leads_down(void **state UNUSED)
{
	static const char *const parts[] = {"a", "...", "..a", ".a", "", ".", ".."};
	struct dice dice = dice_start();

	for (int round = 0; round < ROUNDS; round++) {
		char path[32];
		char *end = path;
		int expected = 0;

		for (unsigned left = dice_throw(&dice, 4) + 1; left; left--) {
			unsigned part = dice_throw(&dice, ARRAY_SIZE(parts));

			end = stpcpy(stpcpy(end, parts[part]), left > 1 ? "/" : "");
			expected = part >= 4 ? -EINVAL : expected;
		}
		assert_int_equal(verdict(OP_UNLINK, .name = path), expected);
		assert_int_equal(verdict(OP_LINK, .other_name = path), expected);
		expected = path[0] ? expected : 0; /* the root */
		assert_int_equal(verdict(OP_OPEN, .file.path = path), expected);
		assert_int_equal(verdict(OP_LINK, .other_file.path = path, .other_name = "a"),
				 expected);
	}
}

static void path_ends_before_path_max(void **state UNUSED)
{
	char path[PATH_MAX + 1] = "";

	memset(path, 'a', PATH_MAX);
	assert_int_equal(verdict(OP_GETATTR, .file.path = path + 1), 0);
	assert_int_equal(verdict(OP_GETATTR, .file.path = path), -ENAMETOOLONG);
	assert_int_equal(verdict(OP_LOOKUP, .name = path), -ENAMETOOLONG);
}

static void values_that_no_system_call_has_are_refused(void **state UNUSED)
{
	const uint64_t negative = (uint64_t)INT64_MAX + 1;
	const struct request requests[] = {
		{.op = OP_READ, .length = IO_MAX + 1},
		{.op = OP_READ, .offset = negative},
		{.op = OP_READ, .data_length = 1},
		{.op = OP_READ, .flags = 1},
		{.op = OP_TRUNCATE, .length = negative},
		{.op = OP_COPY, .other_offset = negative},
		{.op = OP_WRITE_STAGED, .floor = negative},
		{.op = OP_WRITE, .data_length = IO_MAX + 1},
		{.op = OP_OPEN, .flags = 2 * OPEN_AGAIN},
		{.op = OP_SETATTR, .attr.size = negative},
		{.op = OP_SETATTR, .attr.mtime.tv_nsec = UTIME_NOW},
		{.op = OP_LOCK, .lock.type = LOCK_TYPE_EXCLUSIVE + 1},
		{.op = OP_LOCK, .lock = {.first = 2, .last = 1}},
		{.op = OP_LOOKUP},
		{.op = OP_GETXATTR},
		{.op = OP_MAKE, .name = "a", .umask = 01000},
		{.op = OP_MAKE, .name = "a", .attr.mode = S_IFLNK},
		{.op = OP_MAKE, .name = "a", .attr.mode = S_IFDIR, .target = "b"},
		{.op = OP_HELLO},
	};

	for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
		assert_int_equal(verdict_on(&requests[i]), -EINVAL);
	assert_int_equal(verdict(OP_READDIR, .offset = UINT64_MAX), 0);
}

static void frame_of_unknown_type_flags_or_status_is_no_request(void **state UNUSED)
{
	const uint8_t body[12] = {0};
	const struct frame frames[] = {
		{.type = OP_FLUSH, .flags = FRAME_NO_REPLY},
		{.type = OP_FLUSH, .flags = 2},
		{.type = OP_FLUSH, .status = 1},
		{.type = OP_LIMIT},
		{.type = UINT16_MAX},
	};

	for (size_t i = 0; i < ARRAY_SIZE(frames); i++) {
		struct frame frame = frames[i];

		frame.body = body;
		frame.body_length = sizeof(body);
		assert_int_equal(request_is_taken(&frame), i == 0);
	}
}

static void reply_has_an_errno_or_its_fields_and_data(void **state UNUSED)
{
	const struct frame bad[] = {
		{.type = OP_READ, .status = 512},
		{.type = OP_READ, .status = EIO, .bulk_length = 1},
		{.type = OP_READ, .status = EIO, .body = "", .body_length = 1},
		{.type = OP_FLUSH, .bulk_length = 1},
		{.type = OP_LIMIT, .status = EIO},
	};
	struct reply reply = {0};

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(reply_decode(&bad[i], &reply), -EPROTO);
	assert_int_equal(reply_decode(&(struct frame){.type = OP_OPEN, .status = EIO}, &reply), 0);
}

static void entry_is_read_exactly_and_has_a_plain_name(void **state UNUSED)
{
	struct dice dice = dice_start();

	for (int round = 0; round < ROUNDS; round++) {
		struct entry sent = {dice_number(&dice, 64), S_IFREG, dice_pick(&dice, names),
				     any_attr(&dice)};
		uint8_t bytes[256], again[256];
		struct wire wire = wire_over(bytes, sizeof(bytes));
		struct entry entry;

		entry_put(&wire, &sent);

		uint32_t size = (uint32_t)wire_used(&wire);

		wire = wire_over(bytes, size);
		assert_int_equal(entry_get(&wire, &entry), strchr(sent.name, '/') ? -EPROTO : 0);
		assert_true(wire_finished(&wire));
		assert_int_equal(entry.cookie, sent.cookie);
		assert_int_equal(entry.attr.id.ino, sent.attr.id.ino);
		assert_int_equal(entry.attr.blocks, sent.attr.mode ? sent.attr.blocks : 0);

		AUTO_FREE uint8_t *damaged = dice_damage(&dice, bytes, &size);

		wire = wire_over(damaged, size);
		if (entry_get(&wire, &entry))
			continue;
		assert_true(entry.name[0] && !strchr(entry.name, '/'));
		wire = wire_over(again, wire_used(&wire));
		entry_put(&wire, &entry);
		assert_true(wire_finished(&wire));
		assert_memory_equal(again, damaged, wire_used(&wire));
	}
}

static void open_flags_survive_the_wire(void **state UNUSED)
{
	static const int options[] = {0,      O_APPEND, O_TRUNC,   O_EXCL,
				      O_SYNC, O_DSYNC,	O_NOATIME, O_DIRECTORY};
	struct dice dice = dice_start();

	for (int round = 0; round < 1000; round++) {
		int flags = (int)dice_throw(&dice, 3) | dice_pick(&dice, options);

		flags |= dice_pick(&dice, options);
		assert_int_equal(open_flags_to_posix(open_flags_from_posix(flags | O_CREAT)),
				 flags);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(request_is_read_exactly_or_refused),
		cmocka_unit_test(reply_is_read_exactly_or_refused),
		cmocka_unit_test(layout_is_that_of_the_manual),
		cmocka_unit_test(path_is_taken_only_if_every_part_leads_down),
		cmocka_unit_test(path_ends_before_path_max),
		cmocka_unit_test(values_that_no_system_call_has_are_refused),
		cmocka_unit_test(frame_of_unknown_type_flags_or_status_is_no_request),
		cmocka_unit_test(reply_has_an_errno_or_its_fields_and_data),
		cmocka_unit_test(entry_is_read_exactly_and_has_a_plain_name),
		cmocka_unit_test(open_flags_survive_the_wire),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

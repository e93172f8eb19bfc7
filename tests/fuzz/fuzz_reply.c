/* A reply or a directory entry that is taken has one spelling, and values that a kernel takes. */
#include "lwfs/protocol.h"
#include "tests/fuzz/frame.h"
#include "tests/fuzz/fuzz.h"

static void check_reply(const struct frame *frame)
{
	uint8_t body[REPLY_BODY_MAX];
	struct reply reply = {0};

	if (reply_decode(frame, &reply))
		return;
	REQUIRE(!reply.data_length || op_returns_data(frame->type));
	REQUIRE((uint64_t)reply.attr.mtime.tv_nsec < NS_PER_SECOND);
	REQUIRE(reply.lock.type <= LOCK_TYPE_EXCLUSIVE && reply.lock.last <= LOCK_END);
	REQUIRE(reply_encode(frame->type, &reply, body) == frame->body_length);
	REQUIRE(memcmp(body, frame->body, frame->body_length) == 0);
}

static void check_entries(const void *data, size_t size)
{
	static uint8_t copy[FRAME_BODY_MAX];
	struct wire in = wire_over(data, size);
	struct wire out = wire_over(copy, sizeof(copy));
	struct entry entry;

	while (entry_get(&in, &entry) == 0) {
		REQUIRE(entry.name[0] && !strchr(entry.name, '/'));
		entry_put(&out, &entry);
		REQUIRE(wire_used(&out) == wire_used(&in));
	}
	REQUIRE(memcmp(copy, data, wire_used(&out)) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct frame frame;

	if (!frame_of_input(data, size, &frame))
		return 0;
	check_reply(&frame);
	check_entries(frame.body, frame.body_length);
	return 0;
}

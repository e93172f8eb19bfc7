/*
 * A stream gives the frames that its bytes spell, however they arrive. The first byte of the input
 * says how many of the rest come at a time.
 */
#include <errno.h>

#include "core/stream.h"
#include "core/wire.h"
#include "tests/fuzz/fuzz.h"

/* `at` is where the next frame starts. Returns whether the link is still good. */
static bool take_frames(struct link *link, const uint8_t *data, size_t arrived, size_t *at)
{
	while (*at + STREAM_HEADER_SIZE <= arrived) {
		struct wire header = wire_over(data + *at, STREAM_HEADER_SIZE);
		size_t body = wire_get32(&header);
		size_t bulk = wire_get32(&header);
		size_t body_at = *at + STREAM_HEADER_SIZE;
		struct frame frame;
		int error = link->ops->receive(link, &frame, NULL);

		if (body > FRAME_BODY_MAX || bulk > FRAME_BULK_MAX) {
			REQUIRE(error == -EMSGSIZE);
			return false;
		}
		if (body_at + body > arrived) {
			REQUIRE(error == -EAGAIN);
			return true;
		}
		REQUIRE(!error && frame.id == wire_get64(&header));
		REQUIRE(frame.body_length == body && frame.bulk_length == bulk);
		REQUIRE(memcmp(frame.body, data + body_at, body) == 0);

		uint8_t taken[256];
		size_t wanted = min(bulk, (size_t)(frame.id % sizeof(taken)));

		wanted = min(wanted, arrived - body_at - body);
		REQUIRE(link->ops->receive_bulk(link, taken, wanted, NULL) == 0);
		REQUIRE(memcmp(taken, data + body_at + body, wanted) == 0);
		*at = body_at + body + bulk;
	}
	REQUIRE(link->ops->receive(link, &(struct frame){0}, NULL) == -EAGAIN);
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct link *link;
	size_t at = 1;
	int pair[2];

	REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
	REQUIRE(stream_link_new(pair[0], 0, &link) == 0);
	for (size_t arrived = 1; arrived < size;) {
		size_t step = min(size - arrived, (size_t)data[0] + 1);

		REQUIRE(write(pair[1], data + arrived, step) == (ssize_t)step);
		arrived += step;
		if (!take_frames(link, data, arrived, &at))
			break;
	}
	link->ops->close(link);
	close(pair[1]);
	return 0;
}

/*
 * No run of messages makes the verbs transport read or write out of bounds, or stop making
 * progress. The input is messages, each after a byte that gives its size.
 */
#include "core/verbs/message.h"
#include "tests/fuzz/fuzz.h"

/* Returns whether the link would still be good. */
static bool take_message(struct assembly *assembly, struct wire *content)
{
	const struct head *head = &assembly->head;
	char bulk[16];

	while (wire_left(content)) {
		size_t before = wire_left(content);
		int error = assembly_take_frame(assembly, content);

		if (error && error != -EAGAIN)
			return false;
		REQUIRE(!content->failed && wire_left(content) < before);
		if (error)
			continue;
		REQUIRE(head->frame.body_length <= FRAME_BODY_MAX && head->route <= ROUTE_PLACED);
		REQUIRE(head->frame.bulk_length <= FRAME_BULK_MAX);
		REQUIRE(head->route != ROUTE_FETCH ||
			head->region.length == head->frame.bulk_length);

		size_t wanted = min(assembly->bulk_left, sizeof(bulk));
		ssize_t expected = (ssize_t)min(wanted, wire_left(content));

		REQUIRE(assembly_take_bulk(assembly, content, bulk, wanted) == expected);
	}
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE struct assembly *assembly = calloc(1, sizeof(*assembly));
	int window = terms_get(data, size);

	REQUIRE(window == -EPROTO || window >= 2);
	for (size_t at = 0, length; at < size; at += 1 + length) {
		length = min((size_t)data[at], size - at - 1);

		struct wire content = wire_over(data + at + 1, length);

		receipt_get(&content);
		if (content.failed || !take_message(assembly, &content))
			break;
	}
	return 0;
}

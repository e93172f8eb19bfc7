/*
 * Whatever its writer left in a ring, reading it ends soon and stays inside. The input is 64-bit
 * words: the head, the tail, the count of extents, and then extents from the newest back.
 */
#include <errno.h>

#include "lwfs/client/ring.h"
#include "tests/fuzz/fuzz.h"

/* The largest that the mount uses. */
#define BASE (UINT64_C(1) << 62)

/* One for each extent, and one for each cut that the wrap or the size of a request forces. */
#define WRITES_MAX (RING_EXTENTS + 1 + RING_SIZE / IO_MAX)

static void fill(struct ring *ring, const uint8_t *data, size_t size)
{
	uint64_t words[3 + 2 * RING_EXTENTS] = {0};

	memcpy(words, data, min(size, sizeof(words)));
	memset(ring, 0, offsetof(struct ring, data));
	ring->head = words[0];
	ring->tail = words[1];
	ring->extent_count = words[2];
	for (size_t i = 0; i < min(size / sizeof(struct ring_extent), (size_t)RING_EXTENTS); i++) {
		struct ring_extent *extent = &ring->extents[(words[2] - 1 - i) % RING_EXTENTS];

		extent->position = words[3 + 2 * i];
		extent->offset = words[4 + 2 * i];
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct ring ring;
	struct ring_cursor cursor;
	struct request write;

	fill(&ring, data, size);
	ring_seal(&ring);

	int error = ring_unconfirmed(&ring, &cursor);

	REQUIRE(cursor.end - cursor.position <= RING_SIZE);
	for (size_t writes = 0; !error && cursor.position < cursor.end; writes++) {
		uint64_t position = cursor.position;

		error = ring_next_write(&ring, &cursor, BASE, &write);
		if (error)
			break;

		size_t start = (const char *)write.data - ring.data;
		size_t length = write.data_length;

		REQUIRE(writes < WRITES_MAX);
		REQUIRE(length >= 1 && length <= IO_MAX && start <= RING_SIZE - length);
		REQUIRE(cursor.position == position + length && cursor.position <= cursor.end);
		REQUIRE(write.offset <= INT64_MAX - length && write.position <= INT64_MAX - length);
	}
	REQUIRE(!error || error == -EIO);
	return 0;
}

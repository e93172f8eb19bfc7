#include "lwfs/client/ring.h"

#include <errno.h>

#define SEALED (UINT64_C(1) << 63)

/* More than any writer reaches, and so little that adding a base can't overflow. */
#define POSITION_MAX (UINT64_C(1) << 56)

static const struct ring_extent *extent_at(const struct ring *ring, uint64_t number)
{
	return &ring->extents[number % RING_EXTENTS];
}

void ring_reset(struct ring *ring)
{
	ring->tail = 0;
	ring->extent_count = 0;
	ring->head = 0;
	ring->was_passed = false;
	ring->attached = true;
}

bool ring_is_empty(const struct ring *ring)
{
	return (ring->head & ~SEALED) == ring->tail;
}

bool ring_has_room(const struct ring *ring, size_t length)
{
	uint64_t count = ring->extent_count;
	uint64_t tail = ring->tail;

	/* The oldest extent is done with once its successor starts in the confirmed part. */
	return (ring->head & ~SEALED) + length - tail <= RING_SIZE &&
	       (count < RING_EXTENTS || extent_at(ring, count + 1)->position <= tail);
}

static bool continues_last_extent(const struct ring *ring, const struct ring_cursor *cursor,
				  uint64_t offset)
{
	const struct ring_extent *last = extent_at(ring, cursor->extent_count - 1);

	return cursor->extent_count && last->offset + (cursor->end - last->position) == offset;
}

bool ring_append(struct ring *ring, struct ring_cursor *cursor, const void *data, size_t length,
		 uint64_t offset)
{
	uint64_t head = cursor->end;
	size_t start = head % RING_SIZE;
	size_t first = min(length, RING_SIZE - start);

	/* Whoever seals after this sees the tail that made the room, so reads nothing in it. */
	if (ring->head != head)
		return false;
	memcpy(ring->data + start, data, first);
	memcpy(ring->data, (const char *)data + first, length - first);
	if (!continues_last_extent(ring, cursor, offset)) {
		struct ring_extent *extent = &ring->extents[cursor->extent_count % RING_EXTENTS];

		extent->position = head;
		extent->offset = offset;
		ring->extent_count = ++cursor->extent_count;
	}
	if (!atomic_compare_exchange_strong(&ring->head, &head, head + length))
		return false;
	cursor->end += length;
	return true;
}

void ring_seal(struct ring *ring)
{
	ring->head |= SEALED;
}

int ring_unconfirmed(const struct ring *ring, struct ring_cursor *cursor)
{
	cursor->end = ring->head & ~SEALED;
	cursor->position = ring->tail;
	cursor->extent = cursor->extent_count = ring->extent_count;
	if (cursor->end > POSITION_MAX || cursor->position > cursor->end ||
	    cursor->end - cursor->position > RING_SIZE) {
		*cursor = (struct ring_cursor){0};
		return -EIO;
	}
	if (cursor->position == cursor->end)
		return 0;
	while (cursor->extent && cursor->extent_count - cursor->extent < RING_EXTENTS)
		if (extent_at(ring, --cursor->extent)->position <= cursor->position)
			return 0;
	return -EIO;
}

int ring_next_write(const struct ring *ring, struct ring_cursor *cursor, uint64_t base,
		    struct request *request)
{
	uint64_t position = cursor->position;
	uint64_t end = cursor->end;

	for (; cursor->extent + 1 < cursor->extent_count; cursor->extent++) {
		uint64_t next = extent_at(ring, cursor->extent + 1)->position;

		if (next > position) {
			end = min(end, next);
			break;
		}
	}

	const struct ring_extent *extent = extent_at(ring, cursor->extent);
	size_t start = position % RING_SIZE;
	size_t length = min(end - position, min(RING_SIZE - start, IO_MAX));

	*request = (struct request){
		.op = OP_WRITE_STAGED,
		.offset = extent->offset + (position - extent->position),
		.position = base + position,
		.data = ring->data + start,
		.data_length = (uint32_t)length,
	};
	cursor->position += length;
	return request->offset > INT64_MAX - length ? -EIO : 0;
}

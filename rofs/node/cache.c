#include "rofs/node/cache.h"

#include <string.h>

#include "core/pages.h"

#define SLOTS 256
#define STREAMS 16

struct slot {
	enum {
		FREE,
		COMING,
		HERE
	} state;
	uint32_t served;
	uint64_t block;
	uint64_t round; /* in which it was last wanted */
};

/* Reads that follow on each other, give or take the reordering of a few. */
struct stream {
	uint64_t start, end;
	uint64_t fetched; /* the first block that has not been fetched for it */
	uint64_t round;
};

struct cache {
	uint64_t size, read_ahead, round;
	cache_fetcher *fetch;
	void *context;
	char *memory;
	struct slot slots[SLOTS];
	struct stream streams[STREAMS];
};

struct cache *cache_new(uint64_t size, uint64_t read_ahead, cache_fetcher *fetch, void *context)
{
	struct cache *cache = malloc(sizeof(*cache));

	if (!cache)
		return NULL;
	*cache = (struct cache){size,  read_ahead, 1,
				fetch, context,	   .memory = pages_alloc(SLOTS * CACHE_BLOCK)};
	if (cache->memory)
		return cache;
	free(cache);
	return NULL;
}

void cache_free(struct cache *cache)
{
	if (cache)
		pages_free(cache->memory, SLOTS * CACHE_BLOCK);
	free(cache);
}

void cache_clear(struct cache *cache)
{
	memset(cache->slots, 0, sizeof(cache->slots));
	memset(cache->streams, 0, sizeof(cache->streams));
	madvise(cache->memory, SLOTS * CACHE_BLOCK, MADV_DONTNEED);
}

void cache_start_round(struct cache *cache)
{
	cache->round++;
}

static uint64_t blocks_for(uint64_t bytes)
{
	return (bytes + CACHE_BLOCK - 1) / CACHE_BLOCK;
}

static size_t block_size(const struct cache *cache, uint64_t block)
{
	return min(CACHE_BLOCK, cache->size - block * CACHE_BLOCK);
}

static char *bytes_of(const struct cache *cache, const struct slot *slot)
{
	return cache->memory + (size_t)(slot - cache->slots) * CACHE_BLOCK;
}

static struct slot *slot_of(struct cache *cache, uint64_t block)
{
	for (struct slot *slot = cache->slots; slot < cache->slots + SLOTS; slot++)
		if (slot->block == block && slot->state != FREE)
			return slot;
	return NULL;
}

/* The first that is free, whose memory is likely warm; else the one that was wanted longest ago. */
static struct slot *vacate(struct cache *cache)
{
	struct slot *oldest = NULL;

	for (struct slot *slot = cache->slots; slot < cache->slots + SLOTS; slot++) {
		if (slot->state == FREE)
			return slot;
		if (slot->state == HERE && slot->round < (oldest ? oldest->round : cache->round))
			oldest = slot;
	}
	return oldest;
}

/* Fetches those of the blocks that are missing. Returns how far it got before room ran out. */
static uint64_t fetch(struct cache *cache, uint64_t block, uint64_t end)
{
	for (bool has_room = true; has_room && block < end;) {
		struct iovec parts[CACHE_RUN];
		int count = 0;

		for (; block < end && count < CACHE_RUN && !slot_of(cache, block); block++) {
			struct slot *slot = vacate(cache);

			has_room = slot;
			if (!slot)
				break;
			*slot = (struct slot){COMING, 0, block, cache->round};
			parts[count++] =
				(struct iovec){bytes_of(cache, slot), block_size(cache, block)};
		}
		if (count)
			cache->fetch(cache->context, (block - (uint64_t)count) * CACHE_BLOCK, parts,
				     count);
		else
			block += has_room;
	}
	return block;
}

void cache_arrived(struct cache *cache, uint64_t offset, int count)
{
	for (uint64_t block = offset / CACHE_BLOCK; count--; block++) {
		struct slot *slot = slot_of(cache, block);

		if (slot)
			slot->state = HERE;
	}
}

int cache_find(struct cache *cache, uint64_t offset, size_t length,
	       struct iovec parts[CACHE_RUN + 1])
{
	uint64_t end = offset + length;
	bool is_here = true, is_missing = false;
	int count = 0;

	for (uint64_t at = offset, next; at < end; at = next) {
		struct slot *slot = slot_of(cache, at / CACHE_BLOCK);

		next = min(end, (at / CACHE_BLOCK + 1) * CACHE_BLOCK);
		is_missing |= !slot;
		is_here &= slot && slot->state == HERE;
		if (!slot)
			continue;
		slot->round = cache->round;
		parts[count++] =
			(struct iovec){bytes_of(cache, slot) + at % CACHE_BLOCK, next - at};
	}
	if (is_missing)
		fetch(cache, offset / CACHE_BLOCK, blocks_for(end));
	return is_here ? count : 0;
}

void cache_served(struct cache *cache, uint64_t offset, size_t length)
{
	for (uint64_t at = offset, end = offset + length, next; at < end; at = next) {
		struct slot *slot = slot_of(cache, at / CACHE_BLOCK);

		next = min(end, (at / CACHE_BLOCK + 1) * CACHE_BLOCK);
		if (slot &&
		    (slot->served += (uint32_t)(next - at)) >= block_size(cache, slot->block))
			slot->state = FREE;
	}
}

static struct stream *stream_for(struct cache *cache, uint64_t offset)
{
	struct stream *oldest = cache->streams;

	for (struct stream *each = cache->streams; each < cache->streams + STREAMS; each++) {
		if (each->end && offset <= each->end + CACHE_BLOCK &&
		    offset + CACHE_READ_MAX >= each->end)
			return each;
		if (each->round < oldest->round)
			oldest = each;
	}
	*oldest = (struct stream){.start = offset};
	return oldest;
}

/* It goes twice as far ahead as the stream has come, and only by whole runs. */
void cache_read_ahead(struct cache *cache, uint64_t offset, size_t length)
{
	struct stream *stream = stream_for(cache, offset);

	stream->round = cache->round;
	stream->end = max(stream->end, offset + length);
	stream->fetched = max(stream->fetched, blocks_for(stream->end));

	uint64_t goal =
		blocks_for(stream->end + min(cache->read_ahead, 2 * (stream->end - stream->start)));
	uint64_t runs = goal > stream->fetched ? (goal - stream->fetched) / CACHE_RUN : 0;

	stream->fetched = fetch(cache, stream->fetched,
				min(stream->fetched + runs * CACHE_RUN, blocks_for(cache->size)));
}

#include "hadafs/hdf5/cache.h"

#include <errno.h>
#include <string.h>

#define BLOCK_SIZE (64 * KIB)
#define SMALL (BLOCK_SIZE / 2) /* transfers below this size are gathered */
#define NOWHERE UINT64_MAX

struct block {
	uint64_t start;	   /* in the file, or NOWHERE */
	size_t first, end; /* the bytes that the store lacks lie between these */
	char bytes[BLOCK_SIZE];
};

/* The part of a block that a transfer covers. */
struct overlap {
	size_t in_block, in_transfer, length;
};

static struct overlap overlap_of(const struct block *block, size_t length, uint64_t offset)
{
	if (!block || block->start == NOWHERE)
		return (struct overlap){0};

	uint64_t first = max(block->start, offset);
	uint64_t end = min(block->start + BLOCK_SIZE, offset + length);

	return (struct overlap){first - block->start, first - offset, end - min(first, end)};
}

void cache_init(struct cache *cache, struct store *store, uint64_t size)
{
	*cache = (struct cache){.store = store, .size = size, .stored = size};
}

void cache_free(struct cache *cache)
{
	for (size_t i = 0; i < CACHE_SLOTS; i++) {
		free(cache->slots[i]);
		cache->slots[i] = NULL;
	}
}

int cache_fail(struct cache *cache, int error)
{
	cache->failure = cache->failure ?: error;
	return cache->failure;
}

static int put(struct cache *cache, const void *data, size_t length, uint64_t offset)
{
	if (cache->failure || cache_fail(cache, store_write(cache->store, data, length, offset)))
		return cache->failure;
	cache->stored = max(cache->stored, offset + length);
	return 0;
}

static int get(struct cache *cache, char *buffer, size_t length, uint64_t offset)
{
	size_t known = min(length, cache->stored - min(cache->stored, offset));
	ssize_t got = store_read(cache->store, buffer, cache->is_bypassed ? length : known, offset);

	if (got < 0)
		return (int)got;

	/* Somebody has cut the file short, and zeros would pass for its content. */
	if (!cache->is_bypassed && (size_t)got < known)
		return -ENODATA;
	memset(buffer + got, 0, length - got);
	return 0;
}

static int write_out(struct cache *cache, struct block *block)
{
	if (!block || block->first == block->end)
		return 0;

	int error = put(cache, block->bytes + block->first, block->end - block->first,
			block->start + block->first);

	if (!error)
		block->first = block->end = 0;
	return error;
}

/* The superblock, which points to the rest, is in the first slot and so goes last. */
static int write_all_out(struct cache *cache)
{
	for (size_t i = 1; i <= CACHE_SLOTS; i++)
		write_out(cache, cache->slots[i % CACHE_SLOTS]);
	return cache->failure;
}

static int block_at(struct cache *cache, uint64_t offset, struct block **found)
{
	struct block **slot = &cache->slots[offset / BLOCK_SIZE % CACHE_SLOTS];
	uint64_t start = offset - offset % BLOCK_SIZE;
	struct block *block = *slot;

	*found = block;
	if (block && block->start == start)
		return 0;

	int error = write_out(cache, block);

	if (error)
		return error;
	*found = *slot = block = block ?: malloc(sizeof(*block));
	if (!block)
		return -ENOMEM;
	error = get(cache, block->bytes, BLOCK_SIZE, start);
	block->start = error ? NOWHERE : start;
	block->first = block->end = 0;
	return error;
}

/* What is cached is never older than what is stored. */
static int read_large(struct cache *cache, char *buffer, size_t length, uint64_t offset)
{
	int error = get(cache, buffer, length, offset);

	for (size_t i = 0; !error && i < CACHE_SLOTS; i++) {
		struct block *block = cache->slots[i];
		struct overlap part = overlap_of(block, length, offset);

		if (part.length && block->first != block->end)
			memcpy(buffer + part.in_transfer, block->bytes + part.in_block,
			       part.length);
	}
	return error;
}

int cache_read(struct cache *cache, void *buffer, size_t length, uint64_t offset)
{
	if (cache->is_bypassed || length >= SMALL)
		return read_large(cache, buffer, length, offset);
	for (size_t done = 0; done < length;) {
		struct block *block;
		int error = block_at(cache, offset + done, &block);

		if (error)
			return error;

		struct overlap part = overlap_of(block, length, offset);

		memcpy((char *)buffer + done, block->bytes + part.in_block, part.length);
		done += part.length;
	}
	return 0;
}

static int write_large(struct cache *cache, const char *data, size_t length, uint64_t offset)
{
	for (size_t i = 0; i < CACHE_SLOTS; i++) {
		struct block *block = cache->slots[i];
		struct overlap part = overlap_of(block, length, offset);

		if (part.length)
			memcpy(block->bytes + part.in_block, data + part.in_transfer, part.length);
	}
	return put(cache, data, length, offset);
}

static int gather(struct cache *cache, const char *data, size_t length, uint64_t offset)
{
	for (size_t done = 0; done < length;) {
		struct block *block;
		int error = block_at(cache, offset + done, &block);

		if (error)
			return error;

		struct overlap part = overlap_of(block, length, offset);

		memcpy(block->bytes + part.in_block, data + done, part.length);
		block->first = block->end ? min(block->first, part.in_block) : part.in_block;
		block->end = max(block->end, part.in_block + part.length);
		done += part.length;
	}
	return 0;
}

int cache_write(struct cache *cache, const void *data, size_t length, uint64_t offset)
{
	if (cache->failure || !length)
		return cache->failure;
	cache->size = max(cache->size, offset + length);
	if (cache->is_bypassed)
		return put(cache, data, length, offset)
			       ?: cache_fail(cache, store_flush(cache->store, false));
	return cache_fail(cache, length < SMALL ? gather(cache, data, length, offset)
						: write_large(cache, data, length, offset));
}

int cache_resize(struct cache *cache, uint64_t size)
{
	if (size == cache->size)
		return cache->failure;
	if (write_all_out(cache) || cache_fail(cache, store_resize(cache->store, size)))
		return cache->failure;
	for (size_t i = 0; i < CACHE_SLOTS; i++) {
		struct overlap cut = overlap_of(cache->slots[i], INT64_MAX - size, size);

		if (cut.length)
			memset(cache->slots[i]->bytes + cut.in_block, 0, cut.length);
	}
	cache->size = cache->stored = size;
	return 0;
}

int cache_flush(struct cache *cache, bool durably)
{
	return write_all_out(cache) ?: cache_fail(cache, store_flush(cache->store, durably));
}

void cache_bypass(struct cache *cache)
{
	if (cache->is_bypassed)
		return;
	cache_flush(cache, false);
	cache_free(cache);
	cache->is_bypassed = true;
}

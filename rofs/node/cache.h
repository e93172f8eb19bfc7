/*
 * The blocks of an image between the socket and the page cache. A block stays only until it has
 * been read whole, since the kernel keeps it from then on. What this adds is reading far ahead,
 * which the kernel will not do for an ordinary user's FUSE file. It does no I/O, and has no lock.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

#include "core/util.h"

#define CACHE_BLOCK (128 * KIB)
#define CACHE_RUN 8 /* the most blocks in one fetch */
#define CACHE_READ_MAX (CACHE_RUN * CACHE_BLOCK)

struct cache;

/* Starts to fill `parts` with the bytes from `offset` on. cache_arrived() is to follow later. */
typedef void cache_fetcher(void *context, uint64_t offset, const struct iovec *parts, int count);

struct cache *cache_new(uint64_t size, uint64_t read_ahead, cache_fetcher *fetch, void *context);
void cache_free(struct cache *cache);

/* A block that cache_find() has asked for is safe until the next round. So the first always fits.
 */
void cache_start_round(struct cache *cache);

/* Returns the number of `parts` if the whole range is here. If not, fetches, and returns 0. */
int cache_find(struct cache *cache, uint64_t offset, size_t length,
	       struct iovec parts[CACHE_RUN + 1]);

/* Says that what was found has been passed on. */
void cache_served(struct cache *cache, uint64_t offset, size_t length);

/* Is told of each read once, and fetches ahead of those that follow on each other. */
void cache_read_ahead(struct cache *cache, uint64_t offset, size_t length);

void cache_arrived(struct cache *cache, uint64_t offset, int count);

/* Forgets everything, and gives back the memory. No fetch may be writing to it. */
void cache_clear(struct cache *cache);

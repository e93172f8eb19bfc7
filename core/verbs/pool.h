/*
 * Registered buffers of one size, which no peer can reach: they have no remote key. A pool grows
 * by slabs, up to a limit. Every work request holds a buffer until it completes, so the limits also
 * keep a completion queue from overflowing.
 */
#pragma once

#include "core/verbs/library.h"

struct buffer {
	struct buffer *next;
	struct pool *pool; /* NULL if it came from malloc */
	char *data;
	uint32_t key;
	uint32_t length; /* of a message that was received */
};

struct pool {
	struct ibv_pd *domain;
	size_t buffer_size;
	unsigned per_slab;
	unsigned limit;

	pthread_mutex_t mutex;
	unsigned count;
	struct buffer *free;
	struct slab *slabs;
};

/* The caller has set the first four fields. This makes the first slab. */
int pool_start(struct pool *pool);

/* Without `deregister`, it calls nothing but munmap. */
void pool_end(struct pool *pool, bool deregister);

/* Gives NULL if all are in use and there can be no more. */
struct buffer *pool_take(struct pool *pool);
void buffer_give(struct buffer *buffer);

/* The buffer of a completed receive. */
static inline struct buffer *buffer_of(const struct ibv_wc *completion)
{
	return (struct buffer *)(uintptr_t)
		completion->wr_id; /* NOLINT(performance-no-int-to-ptr) */
}

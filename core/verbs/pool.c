#include "core/verbs/pool.h"

#include <utlist.h>

#include "core/pages.h"

struct slab {
	struct slab *next;
	struct ibv_mr *registration;
	char *data;
	struct buffer buffers[];
};

static size_t data_size(const struct pool *pool)
{
	return pool->per_slab * pool->buffer_size;
}

static size_t slab_size(const struct pool *pool)
{
	return data_size(pool) + sizeof(struct slab) + pool->per_slab * sizeof(struct buffer);
}

static int grow(struct pool *pool)
{
	char *data = pages_alloc(slab_size(pool));

	if (!data)
		return -ENOMEM;

	struct slab *slab = (struct slab *)(data + data_size(pool));

	slab->data = data;
	slab->registration =
		ibv.reg_mr(pool->domain, data, data_size(pool), IBV_ACCESS_LOCAL_WRITE);
	if (!slab->registration) {
		int error = library_failure();

		pages_free(data, slab_size(pool));
		return error;
	}
	for (unsigned i = 0; i < pool->per_slab; i++) {
		slab->buffers[i] = (struct buffer){.pool = pool,
						   .data = data + i * pool->buffer_size,
						   .key = slab->registration->lkey};
		LL_PREPEND(pool->free, &slab->buffers[i]);
	}
	LL_PREPEND(pool->slabs, slab);
	pool->count += pool->per_slab;
	return 0;
}

int pool_start(struct pool *pool)
{
	pthread_mutex_init(&pool->mutex, NULL);
	return grow(pool);
}

void pool_end(struct pool *pool, bool deregister)
{
	while (pool->slabs) {
		struct slab *slab = pool->slabs;

		pool->slabs = slab->next;
		if (deregister)
			ibv.dereg_mr(slab->registration);
		pages_free(slab->data, slab_size(pool));
	}
}

struct buffer *pool_take(struct pool *pool)
{
	LOCKED(&pool->mutex);
	if (!pool->free && pool->count + pool->per_slab <= pool->limit)
		grow(pool);

	struct buffer *buffer = pool->free;

	if (buffer)
		pool->free = buffer->next;
	return buffer;
}

void buffer_give(struct buffer *buffer)
{
	LOCKED(&buffer->pool->mutex);
	LL_PREPEND(buffer->pool->free, buffer);
}

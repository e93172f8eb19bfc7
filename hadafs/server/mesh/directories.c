#include "hadafs/server/mesh/directories.h"

#include <stdatomic.h>

#define SLOTS 16381 /* a prime, since the ids of different members may differ only high up */
#define FRESH_TIME NS_PER_SECOND

struct directories {
	pthread_mutex_t mutex;
	_Atomic uint64_t version;
	struct slot {
		struct found directory;
		uint64_t fresh_until;
	} slots[SLOTS];
};

struct directories *directories_create(void)
{
	struct directories *cache = calloc(1, sizeof(*cache));

	if (cache)
		pthread_mutex_init(&cache->mutex, NULL);
	return cache;
}

enum recall directory_recall(struct directories *cache, uint64_t ino, struct found *directory)
{
	const struct slot *slot = &cache->slots[ino % SLOTS];

	LOCKED(&cache->mutex);
	if (!ino || slot->directory.summary.attr.id.ino != ino)
		return RECALL_NOTHING;
	*directory = slot->directory;
	return clock_now() < slot->fresh_until ? RECALL_FRESH : RECALL_STALE;
}

uint64_t directories_version(struct directories *cache)
{
	return cache->version;
}

void directory_remember(struct directories *cache, const struct found *directory, uint64_t version)
{
	LOCKED(&cache->mutex);
	if (version == cache->version)
		cache->slots[directory->summary.attr.id.ino % SLOTS] =
			(struct slot){*directory, clock_now() + FRESH_TIME};
}

void directory_forget(struct directories *cache, uint64_t ino)
{
	struct attr *attr = &cache->slots[ino % SLOTS].directory.summary.attr;

	LOCKED(&cache->mutex);
	cache->version++;
	if (attr->id.ino == ino)
		attr->id.ino = 0;
}

void directories_forget_all(struct directories *cache)
{
	LOCKED(&cache->mutex);
	cache->version++;
	for (struct slot *slot = cache->slots; slot < cache->slots + SLOTS; slot++)
		if (slot->fresh_until) /* pages that were never used stay untouched */
			*slot = (struct slot){0};
}

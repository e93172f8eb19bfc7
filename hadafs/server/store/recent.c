#include "hadafs/server/store/recent.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>
#include <xxhash.h>

#include "core/pages.h"
#include "core/util.h"

#define SLOTS 131072

/* Zeroed, it is empty and unlocked. */
struct slot {
	pthread_mutex_t mutex;
	uint32_t key_size;
	int32_t value_size; /* or -ENOENT */
	uint8_t bytes[RECENT_SIZE_MAX];
};

struct recent {
	struct slot slots[SLOTS];
};

struct recent *recent_create(void)
{
	return pages_alloc(sizeof(struct recent));
}

void recent_free(struct recent *recent)
{
	pages_free(recent, sizeof(*recent));
}

static struct slot *slot_for(struct recent *recent, struct bytes key)
{
	return &recent->slots[XXH3_64bits(key.start, key.size) % SLOTS];
}

static bool holds(const struct slot *slot, struct bytes key)
{
	return slot->key_size == key.size && memcmp(slot->bytes, key.start, key.size) == 0;
}

ssize_t recent_get(struct recent *recent, struct bytes key, uint8_t value[RECENT_SIZE_MAX])
{
	struct slot *slot = slot_for(recent, key);

	LOCKED(&slot->mutex);
	if (!holds(slot, key))
		return -EAGAIN;
	if (slot->value_size > 0)
		memcpy(value, slot->bytes + key.size, (size_t)slot->value_size);
	return slot->value_size;
}

void recent_keep(struct recent *recent, struct bytes key, struct bytes value,
		 const _Atomic uint64_t *clock, uint64_t time)
{
	struct slot *slot = slot_for(recent, key);

	LOCKED(&slot->mutex);
	if (*clock != time)
		return;
	slot->key_size = 0;
	if (key.size + value.size > RECENT_SIZE_MAX)
		return;
	slot->key_size = (uint32_t)key.size;
	slot->value_size = value.start ? (int32_t)value.size : -ENOENT;
	memcpy(slot->bytes, key.start, key.size);
	if (value.start)
		memcpy(slot->bytes + key.size, value.start, value.size);
}

void recent_forget(struct recent *recent, struct bytes key)
{
	struct slot *slot = slot_for(recent, key);

	LOCKED(&slot->mutex);
	if (holds(slot, key))
		slot->key_size = 0;
}

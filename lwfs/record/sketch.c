#include "lwfs/record/sketch.h"

#include <string.h>
#include <xxhash.h>

uint64_t hash_key(uint64_t under, const void *bytes, size_t size)
{
	return XXH3_64bits_withSeed(bytes, size, under) >> 1 ?: 1;
}

void sketch_add(struct sketch *sketch, uint64_t key)
{
	uint32_t hash = (uint32_t)key;
	unsigned place = sketch->count;

	while (place && sketch->hashes[place - 1] > hash)
		place--;
	if (place == SKETCH_SIZE || (place && sketch->hashes[place - 1] == hash))
		return;
	sketch->count += sketch->count < SKETCH_SIZE;
	memmove(&sketch->hashes[place + 1], &sketch->hashes[place],
		(sketch->count - place - 1) * sizeof(hash));
	sketch->hashes[place] = hash;
}

void sketch_merge(struct sketch *sketch, const struct sketch *other)
{
	for (unsigned i = 0; i < other->count; i++)
		sketch_add(sketch, other->hashes[i]);
}

uint64_t sketch_count(const struct sketch *sketch)
{
	if (sketch->count < SKETCH_SIZE)
		return sketch->count;

	uint64_t estimate = ((uint64_t)(SKETCH_SIZE - 1) << 32) / sketch->hashes[SKETCH_SIZE - 1];

	return estimate > SKETCH_SIZE ? estimate : SKETCH_SIZE;
}

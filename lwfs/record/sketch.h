/*
 * Counts distinct things in fixed room, by keeping the smallest of their hashes. The count is exact
 * below SKETCH_SIZE, and beyond that usually within a tenth. The same thing may be seen by many
 * servers, and counts once when their sketches are merged.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define SKETCH_SIZE 128

struct sketch {
	unsigned count;
	uint32_t hashes[SKETCH_SIZE]; /* rising */
};

/* A key for `size` bytes, under another key or 0. It fits JSON's integers, and is never 0. */
uint64_t hash_key(uint64_t under, const void *bytes, size_t size);

void sketch_add(struct sketch *sketch, uint64_t key);
void sketch_merge(struct sketch *sketch, const struct sketch *other);
uint64_t sketch_count(const struct sketch *sketch);

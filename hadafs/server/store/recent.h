/*
 * The values that were last read or written, and the keys last found missing. One request asks for
 * the same few keys again and again, and a get costs RocksDB microseconds.
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* A key and its value together. Larger ones are not kept. */
#define RECENT_SIZE_MAX 336

struct recent;

struct bytes {
	const void *start; /* NULL for the value of a missing key */
	size_t size;
};

struct recent *recent_create(void);
void recent_free(struct recent *recent);

/* Gives the size of the value, -ENOENT for a missing key, or -EAGAIN if it does not know. */
ssize_t recent_get(struct recent *recent, struct bytes key, uint8_t value[RECENT_SIZE_MAX]);

/* Does nothing unless `*clock` still stands at `time`. */
void recent_keep(struct recent *recent, struct bytes key, struct bytes value,
		 const _Atomic uint64_t *clock, uint64_t time);
void recent_forget(struct recent *recent, struct bytes key);

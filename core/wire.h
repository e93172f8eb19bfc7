/*
 * Little-endian fields in a bounded buffer. Running past the end sets `failed` and yields zeros,
 * so a message is read or written straight through and checked once.
 */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct wire {
	uint8_t *at;
	uint8_t *start;
	uint8_t *end;
	bool failed;
};

/* Unoptimized, gcc would take the const to mean that a buffer yet to be filled is read here. */
#if __GNUC__ >= 11
__attribute__((access(none, 1)))
#endif
static inline struct wire
wire_over(const void *buffer, size_t size)
{
	uint8_t *start = (uint8_t *)buffer;

	return (struct wire){start, start, size ? start + size : start, false};
}

static inline size_t wire_used(const struct wire *wire)
{
	return (size_t)(wire->at - wire->start);
}

static inline size_t wire_left(const struct wire *wire)
{
	return (size_t)(wire->end - wire->at);
}

/* Whether a message was read to its last byte and no further. */
static inline bool wire_finished(const struct wire *wire)
{
	return !wire->failed && wire->at == wire->end;
}

/* Steps over `size` bytes and returns where they are, or NULL. */
static inline void *wire_take(struct wire *wire, size_t size)
{
	if (wire->failed || size > wire_left(wire)) {
		wire->failed = true;
		return NULL;
	}
	wire->at += size;
	return wire->at - size;
}

static inline void wire_put(struct wire *wire, const void *bytes, size_t size)
{
	void *place = wire_take(wire, size);

	if (place && size)
		memcpy(place, bytes, size);
}

static inline void wire_get(struct wire *wire, void *bytes, size_t size)
{
	const void *place = wire_take(wire, size);

	if (place)
		memcpy(bytes, place, size);
	else
		memset(bytes, 0, size);
}

#define WIRE_INTEGER(bits)                                                                         \
	static inline void wire_put##bits(struct wire *wire, uint##bits##_t value)                 \
	{                                                                                          \
		value = htole##bits(value);                                                        \
		wire_put(wire, &value, sizeof(value));                                             \
	}                                                                                          \
	static inline uint##bits##_t wire_get##bits(struct wire *wire)                             \
	{                                                                                          \
		uint##bits##_t value;                                                              \
		wire_get(wire, &value, sizeof(value));                                             \
		return le##bits##toh(value);                                                       \
	}
WIRE_INTEGER(16)
WIRE_INTEGER(32)
WIRE_INTEGER(64)

/* A string is a 16-bit size and that many bytes, of which only the last is NUL. NULL has none. */
static inline void wire_put_string(struct wire *wire, const char *text)
{
	size_t size = text ? strlen(text) + 1 : 0;

	wire->failed |= size > UINT16_MAX;
	wire_put16(wire, (uint16_t)size);
	if (text)
		wire_put(wire, text, size);
}

/* The result points into the buffer. */
static inline const char *wire_get_string(struct wire *wire)
{
	size_t size = wire_get16(wire);
	const char *text = size ? wire_take(wire, size) : NULL;

	if (text && strnlen(text, size) != size - 1) {
		wire->failed = true;
		return NULL;
	}
	return text;
}

/* A layout is written once, and walked in either direction. */
#pragma once

#include <time.h>

#include "core/clock.h"
#include "core/wire.h"

struct codec {
	struct wire *wire;
	bool reading;
};

static inline void code32(struct codec codec, uint32_t *value)
{
	if (codec.reading)
		*value = wire_get32(codec.wire);
	else
		wire_put32(codec.wire, *value);
}

static inline void code64(struct codec codec, uint64_t *value)
{
	if (codec.reading)
		*value = wire_get64(codec.wire);
	else
		wire_put64(codec.wire, *value);
}

static inline void code_string(struct codec codec, const char **text)
{
	if (codec.reading)
		*text = wire_get_string(codec.wire);
	else
		wire_put_string(codec.wire, *text);
}

static inline void code_time(struct codec codec, struct timespec *time)
{
	uint64_t seconds = (uint64_t)time->tv_sec;
	uint32_t ns = (uint32_t)time->tv_nsec;

	code64(codec, &seconds);
	code32(codec, &ns);
	if (codec.reading) {
		*time = (struct timespec){(time_t)seconds, ns};
		codec.wire->failed |= ns >= NS_PER_SECOND;
	}
}

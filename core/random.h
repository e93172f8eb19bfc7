#pragma once

#include <stdint.h>
#include <sys/random.h>

/* Up to 256 unguessable bytes. A signal can cut getrandom(2) short only early in the boot. */
static inline void random_fill(void *bytes, size_t size)
{
	while (getrandom(bytes, size, 0) != (ssize_t)size)
		;
}

/* Never zero, which stands for "none". */
static inline uint64_t random_id(void)
{
	uint64_t id = 0;

	while (!id)
		random_fill(&id, sizeof(id));
	return id;
}

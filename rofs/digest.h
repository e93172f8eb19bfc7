/* An image's digest: BLAKE2b of 256 bits, as `b2sum -l 256` prints it. */
#pragma once

#include <sodium.h>

#include "rofs/image.h"

struct digest {
	crypto_generichash_state state;
};

static inline void digest_start(struct digest *digest)
{
	crypto_generichash_init(&digest->state, NULL, 0, IMAGE_DIGEST_SIZE / 2);
}

static inline void digest_add(struct digest *digest, const void *bytes, size_t size)
{
	crypto_generichash_update(&digest->state, bytes, size);
}

static inline void digest_finish(struct digest *digest, char text[IMAGE_DIGEST_SIZE])
{
	uint8_t bytes[IMAGE_DIGEST_SIZE / 2];

	crypto_generichash_final(&digest->state, bytes, sizeof(bytes));
	sodium_bin2hex(text, IMAGE_DIGEST_SIZE, bytes, sizeof(bytes));
}

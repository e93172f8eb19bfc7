#pragma once

#include "core/link.h"

/* Reads an input as a byte of type, a byte of bulk length, and the body. */
static inline bool frame_of_input(const uint8_t *data, size_t size, struct frame *frame)
{
	if (size < 2 || size - 2 > FRAME_BODY_MAX)
		return false;
	*frame = (struct frame){
		.type = data[0],
		.bulk_length = data[1],
		.body = data + 2,
		.body_length = (uint32_t)size - 2,
	};
	return true;
}

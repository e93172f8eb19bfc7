/* The header of a frame, which is the same on every transport. */
#pragma once

#include <errno.h>

#include "core/link.h"
#include "core/wire.h"

static inline void frame_header_put(struct wire *wire, const struct frame *frame)
{
	wire_put32(wire, frame->body_length);
	wire_put32(wire, frame->bulk_length);
	wire_put64(wire, frame->id);
	wire_put16(wire, frame->type);
	wire_put16(wire, frame->flags);
	wire_put32(wire, frame->status);
}

static inline int frame_header_get(struct wire *wire, struct frame *frame)
{
	*frame = (struct frame){.body_length = wire_get32(wire)};
	frame->bulk_length = wire_get32(wire);
	frame->id = wire_get64(wire);
	frame->type = wire_get16(wire);
	frame->flags = wire_get16(wire);
	frame->status = wire_get32(wire);
	if (frame->body_length > FRAME_BODY_MAX || frame->bulk_length > FRAME_BULK_MAX)
		return -EMSGSIZE;
	return 0;
}

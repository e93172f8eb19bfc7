#include "lwfs/pulse.h"

#include <errno.h>
#include <sodium.h>

#include "core/codec.h"
#include "lwfs/handshake.h"

uint64_t pulse_digest(const void *bytes, size_t size)
{
	uint8_t hash[crypto_hash_sha256_BYTES];
	struct wire wire = wire_over(hash, sizeof(hash));

	crypto_hash_sha256(hash, bytes, size);
	return wire_get64(&wire) ?: 1;
}

static void code_pulse(struct codec codec, struct pulse *pulse)
{
	code64(codec, &pulse->export);
	code64(codec, &pulse->key);
	code64(codec, &pulse->run);
	code64(codec, &pulse->until);
	code32(codec, &pulse->flags);
}

static void code_echo(struct codec codec, struct echo *echo)
{
	code64(codec, &echo->run);
	code64(codec, &echo->clock);
	code64(codec, &echo->boot);
	code32(codec, &echo->number);
	code32(codec, &echo->flags);
}

void pulse_put(struct wire *wire, const struct pulse *pulse)
{
	wire_put32(wire, PROTOCOL_MAGIC);
	wire_put32(wire, PROTOCOL_VERSION);
	code_pulse((struct codec){wire, false}, (struct pulse *)pulse);
}

void echo_put(struct wire *wire, const struct echo *echo)
{
	code_echo((struct codec){wire, false}, (struct echo *)echo);
}

int pulse_get(const struct frame *frame, struct pulse *pulse)
{
	struct wire wire = wire_over(frame->body, frame->body_length);

	if (frame->type != OP_PULSE || frame->bulk_length || wire_get32(&wire) != PROTOCOL_MAGIC ||
	    wire_get32(&wire) != PROTOCOL_VERSION)
		return -EPROTO;
	code_pulse((struct codec){&wire, true}, pulse);
	return wire_finished(&wire) && !(pulse->flags & ~(PULSE_STEADY | PULSE_END)) ? 0 : -EPROTO;
}

int echo_get(const struct frame *frame, struct echo *echo)
{
	struct wire wire = wire_over(frame->body, frame->body_length);

	code_echo((struct codec){&wire, true}, echo);
	return wire_finished(&wire) && echo->clock <= INT64_MAX ? 0 : -EPROTO;
}

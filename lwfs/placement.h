/* The answer to PLACEMENT: the forwarders that a job should use. None stands for any. */
#pragma once

#include "core/codec.h"

#define OFFER_AILING 1 /* a job that has not started there should keep off it */
#define OFFER_OWN 2    /* it is assigned to the job */

struct offer {
	const char *host; /* as the servers' config has it */
	uint32_t port;
	uint32_t flags;
};

static inline void code_offer(struct codec codec, struct offer *offer)
{
	code_string(codec, &offer->host);
	code32(codec, &offer->port);
	code32(codec, &offer->flags);
	codec.wire->failed |= !offer->host || offer->port > UINT16_MAX;
}

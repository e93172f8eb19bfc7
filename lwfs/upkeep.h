/* The requests by which a client keeps its opens alive and in place. Limits spare some. */
#pragma once

#include "lwfs/protocol.h"

/* With this flag, an FSTAT only tests its token. */
#define FSTAT_UPKEEP 1

static inline bool request_is_upkeep(const struct request *request)
{
	if (request->op == OP_OPEN)
		return (request->flags & (OPEN_AGAIN | OPEN_TRUNCATE)) == OPEN_AGAIN;
	return request->op == OP_FSTAT && (request->flags & FSTAT_UPKEEP);
}

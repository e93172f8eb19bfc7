/*
 * A connection that has rested for a whole tidying period gives back the memory of its buffers, so
 * a crowd of idle clients costs little, whatever they once sent.
 */
#pragma once

#include <sched.h>
#include <stdatomic.h>

#include "core/link.h"

enum rest {
	REST_NONE, /* a worker may be using the link, or it has been trimmed */
	REST_BEGUN,
	REST_NOTICED,
	REST_TRIMMING,
};

/* The worker that calls this leaves the link alone from here on; the next sees what it did. */
static inline void rest_begin(_Atomic enum rest *rest)
{
	atomic_store_explicit(rest, REST_BEGUN, memory_order_release);
}

static inline void rest_end(_Atomic enum rest *rest)
{
	for (enum rest seen = *rest;
	     seen == REST_TRIMMING || !atomic_compare_exchange_weak(rest, &seen, REST_NONE);
	     seen = *rest)
		sched_yield();
}

static inline void rest_review(_Atomic enum rest *rest, struct link *link)
{
	enum rest seen = *rest;

	if (seen == REST_BEGUN)
		atomic_compare_exchange_strong(rest, &seen, REST_NOTICED);
	else if (seen == REST_NOTICED && link->ops->trim &&
		 atomic_compare_exchange_strong(rest, &seen, REST_TRIMMING)) {
		link->ops->trim(link);
		*rest = REST_NONE;
	}
}

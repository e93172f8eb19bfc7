/* The server's side of the tenancies that lwfs/pulse.h describes. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <uthash.h>

#include "core/clock.h"
#include "core/util.h"

struct tenancy {
	uint64_t id;
	_Atomic uint64_t until; /* its client has promised to stay */
	_Atomic uint64_t heard_at;
	atomic_bool is_steady;
	atomic_bool has_ended;
	atomic_uint running; /* calls in the back end */
	atomic_uint sessions;

	unsigned references;
	UT_hash_handle hh;
};

struct tenancies {
	pthread_mutex_t mutex;
	struct tenancy *by_id;
};

/* Makes it if need be, with no promise. Returns NULL, or a tenancy to hand back. */
struct tenancy *tenancy_get(struct tenancies *tenancies, uint64_t id);

/* Takes NULL too. */
void tenancy_put(struct tenancies *tenancies, struct tenancy *tenancy);

static inline bool tenancy_has_lapsed(const struct tenancy *tenancy)
{
	return tenancy->has_ended || clock_now() >= tenancy->until;
}

static inline void tenancy_leave(struct tenancy *tenancy)
{
	tenancy->running--;
}

/* Whether a call may start. It counts first: whoever ends the tenancy sees it, or stops it. */
static inline bool tenancy_enter(struct tenancy *tenancy)
{
	tenancy->running++;
	if (!tenancy_has_lapsed(tenancy))
		return true;
	tenancy_leave(tenancy);
	return false;
}

/* What the program did with a shadow, for the monitor. */
#pragma once

#include "libio/unmounted/shadows.h"

/* Counts a call of the program's. `offset` may be USAGE_IN_ORDER. */
void shadow_count(struct shadow *shadow, enum direction direction, uint64_t offset, size_t moved);

/* The same for a copy that the server made. */
void shadow_count_copy(struct shadow *from, struct shadow *to, size_t moved);

/* Has what has been counted go with the next request. */
void shadow_post_usage(struct shadow *shadow);

/* Sends it at once, since no request may follow. */
void shadow_send_usage(struct shadow *shadow);

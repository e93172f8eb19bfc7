/* Sending a pulse, and taking its echo. */
#pragma once

#include "core/link.h"
#include "lwfs/pulse.h"

/* It connects if `*link` is NULL, and leaves it so after an error. */
int pulse_exchange(const struct address *address, bool guest, struct link **link,
		   const struct pulse *pulse, struct echo *echo, struct waiter *waiter);

/* The same on a connection of its own, within `limit`. */
int pulse_once(const struct address *address, bool guest, const struct pulse *pulse,
	       struct echo *echo, uint64_t limit);

/* Noticing, by TCP's own probes, that the node of a client that sends no pulses has vanished. */
#pragma once

#include "core/link.h"

/* Has the kernel probe an idle link often enough for a lease of so many seconds. */
void link_probe_within(const struct link *link, unsigned lease);

/* Whether the peer has answered nothing for `ns`, though asked. False if the link is not TCP. */
bool link_is_silent(const struct link *link, uint64_t ns);

#pragma once

#include "core/link.h"
#include "core/setup/hostlist.h"

/* Finds the address of `host`. Both ends prefer IPv4, so that they agree on what a name means. */
int host_resolve(const struct host *host, struct address *address, struct problem *problem);

/* Which of several servers a node uses. Nothing here asks a name server. */
#pragma once

#include <stdbool.h>

#include "core/setup/hostlist.h"

/* Whether `host` has this machine's name. Their domains are not compared. */
bool host_has_own_name(const struct host *host);

/* Node K's place among `count` servers, K mod `count`. A negative `node` goes by the host name. */
size_t server_by_number(size_t count, long node);

/*
 * The same among those of `servers` that are on this machine, by their name or their numeric
 * address; among them all if none is. Returns a place in `servers`.
 */
size_t server_nearest(const struct hostlist *servers, long node);

/* Below `count`, and different for the nodes that server_by_number() gives the same server. */
unsigned server_spread(size_t count, long node);

struct cluster_config;

/* What the monitor calls this node: "cn12", or "cn12+3" for node 3; "" if it is turned off. */
void node_name(const struct cluster_config *cluster, char *name, size_t size);

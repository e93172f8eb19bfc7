#pragma once

#include <stdbool.h>

#include "core/setup/hostlist.h"

/* The ports that a cluster's servers have been given, whether or not they run. */
struct ports {
	bool is_taken[UINT16_MAX + 1];
};

/* Notes the `count` ports from `first` on. */
void ports_take(struct ports *ports, unsigned first, unsigned count);

/*
 * Gives `host` the first of `count` ports in a row that are free on its address, and takes them.
 * The kernel won't lend them to an outgoing connection, so a restarted server still finds them
 * free.
 */
int ports_pick(struct ports *ports, struct host *host, unsigned count, struct problem *problem);

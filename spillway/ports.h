#pragma once

#include "core/setup/hostlist.h"

/*
 * Gives hosts[index] a port that is free on its address and that no earlier host has. It is one
 * that the kernel won't lend to an outgoing connection, so a restarted server still finds it free.
 */
int port_pick(struct host *hosts, size_t index, struct problem *problem);

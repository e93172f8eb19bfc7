/*
 * A client's side of rdma_cm, by the kernel's own interface. librdmacm keeps devices and a socket
 * open for the life of the process, where a guest can neither guard them nor renew them after
 * fork, and it shares them with the program's MPI. Here a connection is one descriptor and no more.
 */
#pragma once

#include "core/verbs/pair.h"

struct route {
	struct lodging channel; /* once connected, it is readable only when the connection ends */
	uint32_t id;
	struct device_name device;
	uint8_t port;
};

/* Finds the device and the path. Whatever it returns, route_close() must follow. */
int route_find(struct route *route, const struct address *address, bool guest,
	       struct waiter *waiter);

/* Takes the queue pair to `state`. */
int route_advance(struct route *route, struct pair *pair, enum ibv_qp_state state);

/* Connects a pair that has its receives posted, and gives it its credits. */
int route_connect(struct route *route, struct pair *pair, struct waiter *waiter);

/* Ends the connection, for every process that has the descriptor. */
void route_disconnect(struct route *route);
void route_close(struct route *route);

/* How long a worker waits for the data of a frame. Then the client loses its connection. */
#pragma once

#include "lwfs/server/internal.h"

struct stall {
	struct waiter waiter;
	struct server *server;
	struct connection *connection;
};

/* Starts the wait for one piece. */
struct waiter *stall_begin(struct stall *stall);

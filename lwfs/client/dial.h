/* The client's side of the handshake. */
#pragma once

#include "lwfs/handshake.h"

/* Sends `frame` and replaces it with the reply. Returns the link's error, else the reply's. */
int converse(struct link *link, struct frame *frame, struct waiter *waiter);

/* Connects and exchanges HELLOs. `hello` gets the server's, or at least its version. */
int dial(const struct address *address, bool guest, struct waiter *waiter, struct link **link,
	 struct hello *hello);

/*
 * Logs in, and checks that the server has the cluster key too. `scratch` has FRAME_BODY_MAX bytes;
 * after -ENOENT it holds the name of the export that the server does have.
 */
int log_in(struct link *link, const struct hello *hello, struct login login,
	   const struct ticket *ticket, char *scratch, struct waiter *waiter,
	   uint64_t *incarnation);

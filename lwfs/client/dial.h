/* The client's side of the handshake. */
#pragma once

#include "lwfs/handshake.h"

/* Sends `frame` and replaces it with the reply. Returns the link's error, else the reply's. */
int converse(struct link *link, struct frame *frame, struct waiter *waiter);

/*
 * Connects and exchanges HELLOs. `hello` gets the server's, or at least its version. With
 * TRANSPORT_AUTO, the link is by verbs if the server offers them and they work.
 */
int dial(const struct address *address, bool guest, struct waiter *waiter, struct link **link,
	 struct hello *hello);

/* Whether a guest took a socket at a moment when it could not set up verbs, and now can. */
bool link_is_stopgap(const struct link *link);

/* The cause, for any error of a connection by verbs. A signal handler may call it. */
const char *why_not_verbs(int error);

/* With no link, of this process's latest login. */
struct transport_report transport_of(const struct link *link);

/*
 * Logs in, and checks that the server has the cluster key too. `scratch` has FRAME_BODY_MAX bytes;
 * after -ENOENT it holds the name of the export that the server does have.
 */
int log_in(struct link *link, const struct hello *hello, struct login login,
	   const struct ticket *ticket, char *scratch, struct waiter *waiter,
	   uint64_t *incarnation);

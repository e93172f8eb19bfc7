/* How a command or a library proves who runs it. */
#pragma once

#include "core/setup/issuer.h"
#include "lwfs/handshake.h"

/*
 * Gives a ticket for log_in(), good at every server of the cluster for TICKET_LIFETIME: by the key
 * if this user may read it, else from an lwfsd or hadafsd on this node, else by MUNGE. If a server
 * answers it with -EKEYREJECTED, explain_refused_ticket() has the words.
 */
int identity_ticket(const struct config *config, struct ticket *ticket, struct problem *problem);

/* Asks the server whose Unix socket is at `address`. */
int ticket_from_server(const struct address *address, struct ticket *ticket, struct waiter *waiter);

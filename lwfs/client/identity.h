/* How a command or a library proves who runs it. */
#pragma once

#include "core/setup/issuer.h"
#include "lwfs/handshake.h"

/* Asks for a ticket for log_in(), of the server whose Unix socket is at `address`. */
int ticket_from_server(const struct address *address, struct ticket *ticket, struct waiter *waiter);

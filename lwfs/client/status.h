/* Asking a server how it is. Needs no key. */
#pragma once

#include "core/setup/hostlist.h"
#include "lwfs/handshake.h"

/* Gives up after `timeout_ns`. Safe to call from several threads at once. */
int server_status_fetch(const struct host *host, uint64_t timeout_ns, struct server_status *status,
			struct problem *problem);

/* Puts into words an error from dial() or log_in(). `version` is the server's, if it gave one. */
int explain_dial_failure(const struct host *host, int error, uint32_t version,
			 struct problem *problem);

/* Asking a server how it is. Needs no key. */
#pragma once

#include <stdint.h>

#include "core/setup/hostlist.h"

struct server_status {
	uint64_t requests;
	uint64_t read_bytes;
	uint64_t write_bytes;
	uint64_t connections;
	uint64_t sessions;
	uint64_t open_files;
};

/* Gives up after `timeout_ns`. Safe to call from several threads at once. */
int server_status_fetch(const struct host *host, uint64_t timeout_ns, struct server_status *status,
			struct problem *problem);

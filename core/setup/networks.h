/* Lists of addresses that may connect, as administrators type them: "10.1.0.0/16, fd00::7". */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

#include "core/problem.h"

#define NETWORKS_MAX 64

struct networks {
	size_t count;
	struct network {
		struct in6_addr address; /* an IPv4 one is mapped */
		unsigned bits;
	} networks[NETWORKS_MAX];
};

int networks_parse(const char *text, struct networks *list, struct problem *problem);

/* An IPv4 address is mapped. */
struct in6_addr address_as_six(const struct sockaddr *address);

bool networks_allow(const struct networks *list, const struct sockaddr *address);

#include "spillway/ports.h"

#include <errno.h>
#include <netdb.h>
#include <sodium.h>
#include <stdbool.h>
#include <string.h>

#define LOWEST_PORT 10000 /* well-known services lie below */
#define TRIES 1000

struct port_range {
	unsigned first;
	unsigned last;
};

static struct port_range ephemeral_ports(void)
{
	struct port_range range = {32768, 60999};
	FILE *file = fopen("/proc/sys/net/ipv4/ip_local_port_range", "re");
	char line[32], *rest;

	if (!file)
		return range;
	if (fgets(line, sizeof(line), file)) {
		range.first = (unsigned)strtoul(line, &rest, 10);
		range.last = (unsigned)strtoul(rest, NULL, 10);
	}
	fclose(file);
	return range;
}

static int try_to_bind(const struct host *host)
{
	struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
	struct addrinfo *address;
	char port[8];

	snprintf(port, sizeof(port), "%u", host->port);
	if (getaddrinfo(host->name, port, &hints, &address))
		return -EADDRNOTAVAIL;
	AUTO_CLOSE int probe = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	int error = probe < 0 || bind(probe, address->ai_addr, address->ai_addrlen) ? -errno : 0;

	freeaddrinfo(address);
	return error;
}

static bool is_spoken_for(const struct host *hosts, size_t index)
{
	for (size_t i = 0; i < index; i++)
		if (hosts[i].port == hosts[index].port)
			return true;
	return false;
}

/* At random, so that clusters that start together, or take turns, seldom want the same port. */
int port_pick(struct host *hosts, size_t index, struct problem *problem)
{
	struct port_range ephemeral = ephemeral_ports();
	struct host *host = &hosts[index];
	int error = -EADDRINUSE;

	for (int tries = 0; error == -EADDRINUSE && tries < TRIES; tries++) {
		host->port = (uint16_t)(LOWEST_PORT + randombytes_uniform(65536 - LOWEST_PORT));
		bool lent = host->port >= ephemeral.first && host->port <= ephemeral.last;
		bool choosy = tries < TRIES / 2; /* some machines lend every port */

		if (!(lent && choosy) && !is_spoken_for(hosts, index))
			error = try_to_bind(host);
	}
	if (error)
		return problem_set(problem, error,
				   "cannot listen on %s: %s; give --address one of this machine's",
				   host->name, strerror(-error));
	return 0;
}

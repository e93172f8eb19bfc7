#include "spillway/ports.h"

#include <errno.h>
#include <netdb.h>
#include <sodium.h>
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

static int try_to_bind(const char *name, unsigned number)
{
	struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
	struct addrinfo *address;
	char port[12];

	snprintf(port, sizeof(port), "%u", number);
	if (getaddrinfo(name, port, &hints, &address))
		return -EADDRNOTAVAIL;
	AUTO_CLOSE int probe = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	int error = probe < 0 || bind(probe, address->ai_addr, address->ai_addrlen) ? -errno : 0;

	freeaddrinfo(address);
	return error;
}

void ports_take(struct ports *ports, unsigned first, unsigned count)
{
	for (unsigned port = first; port < first + count && port <= UINT16_MAX; port++)
		ports->is_taken[port] = true;
}

static int try_row(const struct ports *ports, const struct host *host, unsigned count)
{
	int error = 0;

	for (unsigned port = host->port; !error && port < host->port + count; port++)
		error = ports->is_taken[port] ? -EADDRINUSE : try_to_bind(host->name, port);
	return error;
}

/* At random, so that clusters that start together, or take turns, seldom want the same port. */
int ports_pick(struct ports *ports, struct host *host, unsigned count, struct problem *problem)
{
	struct port_range ephemeral = ephemeral_ports();
	unsigned choices = UINT16_MAX + 2 - count - LOWEST_PORT;
	int error = -EADDRINUSE;

	for (int tries = 0; error == -EADDRINUSE && tries < TRIES; tries++) {
		host->port = (uint16_t)(LOWEST_PORT + randombytes_uniform(choices));
		bool lent = host->port + count > ephemeral.first && host->port <= ephemeral.last;
		bool choosy = tries < TRIES / 2; /* some machines lend every port */

		if (!(lent && choosy))
			error = try_row(ports, host, count);
	}
	if (error)
		return problem_set(problem, error,
				   "cannot listen on %s: %s; give --address one of this machine's",
				   host->name, strerror(-error));
	ports_take(ports, host->port, count);
	return 0;
}

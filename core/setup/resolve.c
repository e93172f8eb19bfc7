#include "core/setup/resolve.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>

int host_resolve(const struct host *host, struct address *address, struct problem *problem)
{
	const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
	struct addrinfo *found;
	char port[8];

	snprintf(port, sizeof(port), "%u", host->port);

	int error = getaddrinfo(host->name, port, &hints, &found);

	if (error)
		return problem_set(problem, -EHOSTUNREACH,
				   "can't find the host \"%s\": %s; check the name", host->name,
				   gai_strerror(error));

	const struct addrinfo *chosen = found;

	while (chosen->ai_next && chosen->ai_family != AF_INET)
		chosen = chosen->ai_next;
	if (chosen->ai_family != AF_INET)
		chosen = found;
	*address = (struct address){.length = chosen->ai_addrlen, .transport = host->transport};
	memcpy(&address->socket, chosen->ai_addr, chosen->ai_addrlen);
	freeaddrinfo(found);
	return 0;
}

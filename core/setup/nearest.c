#include "core/setup/nearest.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <ifaddrs.h>
#include <string.h>

#include "core/setup/config.h"

/* This machine's name, up to its first dot. */
static struct host own_host(void)
{
	struct host own = {0};

	gethostname(own.name, sizeof(own.name) - 1);
	own.name[strcspn(own.name, ".")] = '\0';
	return own;
}

void node_name(const struct cluster_config *cluster, char *name, size_t size)
{
	if (!cluster->monitoring)
		name[0] = '\0';
	else if (cluster->node > 0)
		snprintf(name, size, "%.48s+%ld", own_host().name, cluster->node);
	else
		snprintf(name, size, "%.48s", own_host().name);
}

bool host_has_own_name(const struct host *host)
{
	struct host own = own_host();
	size_t length = strlen(own.name);

	return strcspn(host->name, ".") == length && !strncasecmp(host->name, own.name, length);
}

/* Nodes that are numbered in their names, as in cn0417, spread evenly. */
static size_t number_of_this_host(void)
{
	struct host own = own_host();
	size_t number = 0;

	for (const char *at = own.name; *at; at++)
		number = isdigit((unsigned char)*at) ? 10 * number + (size_t)(*at - '0')
						     : 31 * number + (unsigned char)*at;
	return number;
}

size_t server_by_number(size_t count, long node)
{
	return (node < 0 ? number_of_this_host() : (size_t)node) % count;
}

unsigned server_spread(size_t count, long node)
{
	return (unsigned)(server_by_number(count * count, node) / count);
}

static bool spells(const char *name, const struct sockaddr *address)
{
	const struct sockaddr_in *four = (const struct sockaddr_in *)address;
	const struct sockaddr_in6 *six = (const struct sockaddr_in6 *)address;
	struct in6_addr spelt;

	if (!address || inet_pton(address->sa_family, name, &spelt) != 1)
		return false;
	if (address->sa_family == AF_INET)
		return !memcmp(&spelt, &four->sin_addr, sizeof(four->sin_addr));
	return !memcmp(&spelt, &six->sin6_addr, sizeof(six->sin6_addr));
}

static bool is_here(const struct host *host, const struct ifaddrs *interfaces)
{
	for (; interfaces; interfaces = interfaces->ifa_next)
		if (spells(host->name, interfaces->ifa_addr))
			return true;
	return host_has_own_name(host) || !strcasecmp(host->name, "localhost");
}

size_t server_nearest(const struct hostlist *servers, long node)
{
	size_t *here = calloc(servers->count, sizeof(*here));
	struct ifaddrs *interfaces;
	size_t count = 0;

	if (getifaddrs(&interfaces))
		interfaces = NULL;
	for (size_t i = 0; here && i < servers->count; i++)
		if (is_here(&servers->hosts[i], interfaces))
			here[count++] = i;
	if (interfaces)
		freeifaddrs(interfaces);
	size_t place = count ? here[server_by_number(count, node)]
			     : server_by_number(servers->count, node);

	free(here);
	return place;
}

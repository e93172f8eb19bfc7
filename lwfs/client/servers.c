#include "lwfs/client/servers.h"

unsigned servers_choice(const struct servers *servers, unsigned home, unsigned step)
{
	if (!step)
		return home;
	return (home + 1 + (servers->spread + step - 1) % (servers->count - 1)) % servers->count;
}

unsigned servers_pick(const struct servers *servers, unsigned home)
{
	unsigned last_resort = NO_SERVER;

	for (unsigned step = 0; step < servers->count; step++) {
		unsigned server = servers_choice(servers, home, step);

		if (server_takes_work(servers, server))
			return server;
		if (last_resort == NO_SERVER && servers->views[server].state != SERVER_AWAY)
			last_resort = server;
	}
	return last_resort;
}

bool site_has_rebooted(const struct servers *servers, uint64_t site)
{
	unsigned server = site_server(servers, site);
	uint64_t boot = server == NO_SERVER ? 0 : servers->views[server].boot;

	return boot && site_at(server, boot) != site;
}

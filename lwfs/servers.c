#include "lwfs/servers.h"

unsigned choice_among(unsigned count, unsigned spread, unsigned home, unsigned step)
{
	return step ? (home + 1 + (spread + step - 1) % (count - 1)) % count : home;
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

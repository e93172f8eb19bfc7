#include "hadash/census.h"

#include "core/setup/nearest.h"
#include "core/setup/size.h"
#include "hadash/output.h"

#define PREFIX "hadafsd-"

/* Servers that have just started for the first time take a moment to found their group. */
#define FOUNDING_LIMIT (3 * NS_PER_SECOND)
#define FOUNDING_PAUSE (10 * NS_PER_MS)

static int connect_to_any(struct census *census, struct problem *problem)
{
	const struct hostlist *servers = &hadafs_service(census->config)->servers;
	int error = problem_set(problem, -EINVAL, "%s: [hadafs] has no \"servers\"; add it",
				census->config->path);
	size_t first = servers->count ? server_nearest(servers, census->config->cluster.node) : 0;

	census->login = *census->config;
	census->login.hadafs.group = census->export;
	census->login.hadafs.patience = 1; /* any other will do as well */
	for (size_t i = 0; error && i < servers->count; i++) {
		size_t index = census->server = (first + i) % servers->count;

		stpcpy(census->export, census->config->hadafs.group);
		error = bridge_open_at(&census->bridge, &census->login, index, i ? NULL : problem);
		if (error != -ENODEV)
			continue;
		stpcpy(census->export, census->bridge.their_group);
		error = bridge_open_at(&census->bridge, &census->login, index, i ? NULL : problem);
	}
	census->is_connected = !error;
	return error;
}

static int ask_each(struct census *census)
{
	AUTO_FREE void *room = must_have(malloc(STANDING_SIZE_MAX));

	for (uint32_t i = 0; i < census->count; i++) {
		struct server_entry *server = &census->servers[i];
		struct wire answer = wire_over(room, STANDING_SIZE_MAX);
		uint32_t number = htole32(i);

		server->error = order_ask(&census->bridge, ORDER_STANDING,
					  wire_over(&number, sizeof(number)), &answer);
		if (server->error == -EIO)
			return -EIO;
		memset(&server->standing, 0, offsetof(struct standing, delays));
		if (!server->error)
			code_standing((struct codec){&answer, true}, &server->standing);
	}
	return 0;
}

static bool is_being_founded(const struct census *census)
{
	for (size_t i = 0; i < census->count; i++)
		if (census->servers[i].error || census->servers[i].standing.map.id)
			return false;
	return true;
}

static int ask_until_founded(struct census *census)
{
	struct waiter waiter = waiter_for(FOUNDING_LIMIT);
	int error;

	do
		error = ask_each(census);
	while (!error && is_being_founded(census) && !wait_for_time(FOUNDING_PAUSE, &waiter));
	return error;
}

int census_take(struct census *census, struct problem *problem)
{
	census->count =
		min(hadafs_service(census->config)->servers.count, (size_t)GROUP_MEMBERS_MAX);
	census->servers =
		census->servers ?: must_have(calloc(census->count + 1, sizeof(*census->servers)));
	for (int attempt = 0; attempt < 3; attempt++) {
		int error = census->is_connected ? 0 : connect_to_any(census, problem);

		if (error || ask_until_founded(census) == 0)
			return error;
		bridge_close(&census->bridge);
		census->is_connected = false;
	}
	return problem_set(problem, -EIO, "the servers keep going away; see their logs");
}

void census_free(struct census *census)
{
	if (census->is_connected)
		bridge_close(&census->bridge);
	free(census->servers);
}

static const struct map *latest_of(const struct census *census, const struct map *map)
{
	for (size_t i = 0; i < census->count; i++) {
		const struct map *other = &census->servers[i].standing.map;

		if (other->id == map->id && other->epoch > map->epoch)
			map = other;
	}
	return map;
}

const struct map *census_map(const struct census *census, const char *group)
{
	for (size_t i = 0; i < census->count; i++) {
		const struct map *map = &census->servers[i].standing.map;

		if (map->count && !strcmp(map->name, group) && latest_of(census, map)->count)
			return latest_of(census, map);
	}
	return NULL;
}

const struct map *census_group_of(const struct census *census, unsigned server)
{
	for (size_t i = 0; i < census->count; i++) {
		const struct map *map = &census->servers[i].standing.map;

		if (map_has(map, server) && map_has(latest_of(census, map), server))
			return latest_of(census, map);
	}
	return NULL;
}

bool census_is_there(const struct census *census, const struct map *map, unsigned server)
{
	return server < census->count && !census->servers[server].error &&
	       map_has_store(map, server, census->servers[server].standing.store);
}

const char *census_state(const struct census *census, const struct map *map, unsigned server)
{
	if (server >= census->count || census->servers[server].error)
		return "down";
	if (map && !census_is_there(census, map, server))
		return "replaced";
	return !map || map->roles[server] == ROLE_STAYING ? "up"
	       : map->roles[server] == ROLE_JOINING	  ? "joining"
							  : "leaving";
}

int census_propose(struct census *census, unsigned server, const struct map *map)
{
	uint8_t room[sizeof(uint32_t) + MAP_SIZE_MAX];
	struct wire given = wire_over(room, sizeof(room)), answer = {0};

	wire_put32(&given, server);
	code_map((struct codec){&given, false}, (struct map *)map);
	return order_ask(&census->bridge, ORDER_PROPOSE, written(&given), &answer);
}

/* A host with no port stands for every server on it. */
static int choose_host(const struct hostlist *servers, const struct host *host, bool *chosen)
{
	bool has_prefix = !strncasecmp(host->name, PREFIX, strlen(PREFIX));
	size_t count = min(servers->count, (size_t)GROUP_MEMBERS_MAX);
	uint64_t number = UINT64_MAX;
	int found = 0;

	if (!host->port)
		number_parse(host->name + (has_prefix ? strlen(PREFIX) : 0), 0, GROUP_MEMBERS_MAX,
			     &number);
	for (size_t i = 0; i < count; i++) {
		if (i == number || (!strcasecmp(host->name, servers->hosts[i].name) &&
				    (!host->port || host->port == servers->hosts[i].port))) {
			chosen[i] = true;
			found++;
		}
	}
	return found;
}

int servers_choose(const struct config *config, const char *text, bool chosen[GROUP_MEMBERS_MAX],
		   struct problem *problem)
{
	struct hostlist list;
	int total = 0;

	if (hostlist_parse(text, 0, &list, problem))
		return -EINVAL;
	for (size_t i = 0; total >= 0 && i < list.count; i++) {
		int found = choose_host(&hadafs_service(config)->servers, &list.hosts[i], chosen);

		total = found ? total + found
			      : problem_set(problem, -EINVAL,
					    "%s has no server %s; give hadafsd-N, or a host of "
					    "[hadafs] servers",
					    config->path, list.hosts[i].name);
	}
	hostlist_free(&list);
	return total;
}

#include "hadash/regroup.h"

#include "core/random.h"
#include "hadash/fsck.h"
#include "hadash/output.h"
#include "lwfs/client/status.h"

#define POLL_PERIOD (50 * NS_PER_MS)
#define RESTART_LIMIT (30 * NS_PER_SECOND)
#define STATUS_LIMIT (5 * NS_PER_SECOND)

static PRINTF_LIKE(1, 2) int refuse(const char *format, ...)
{
	struct problem problem;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(problem.text, sizeof(problem.text), format, arguments);
	va_end(arguments);
	return command_fail(&problem);
}

/* Says each thing once. */
static void announce(json_t *said, const char *path, const char *text)
{
	struct problem line;

	problem_set(&line, 0, "waiting for %s: %s", path, text);
	if (json_object_get(said, line.text))
		return;
	json_object_set_new_nocheck(said, line.text, json_true());
	log_warning("%s", line.text);
}

static void announce_delays(const struct change *change, const struct map *map, unsigned server,
			    json_t *said)
{
	const struct config *config = &change->site.config;
	const char *mount =
		strcmp(map->name, config->hadafs.group) ? NULL : config->hadafs.service.mount;
	struct path name = path_format("hadafsd-%u", server);

	if (!census_is_there(&change->census, map, server)) {
		announce(said, name.text,
			 "it is down; start it, or give it up with 'hadash group remove --lost'");
		return;
	}

	const struct standing *standing = &change->census.servers[server].standing;
	struct trouble delay;

	for (struct wire delays = wire_over(standing->delays, standing->delays_size);
	     wire_left(&delays);) {
		code_trouble((struct codec){&delays, true}, &delay);
		if (delays.failed)
			return;
		announce(said,
			 delay.path ? path_format("%s%s", mount ?: "", delay.path).text : name.text,
			 delay.text ?: strerror((int)delay.error));
	}
}

/* A server that goes to another group starts afresh, and is of use only after that. */
static bool serves(struct change *change, const char *group, unsigned server)
{
	struct config login = change->site.config;
	struct bridge *bridge = must_have(calloc(1, sizeof(*bridge)));

	login.hadafs.group = (char *)group;

	int error = bridge_open_at(bridge, &login, server, NULL);

	if (!error)
		bridge_close(bridge);
	free(bridge);
	return !error || error == -EACCES;
}

/* Whether every server that knew the group has `wanted`, or a later map, and that has settled. */
static bool has_settled(struct change *change, const struct map *wanted, json_t *said)
{
	const struct census *census = &change->census;
	const struct map *map = wanted->count ? census_map(census, change->group) : NULL;
	uint64_t id = wanted->id, epoch = wanted->epoch;
	bool is_settled = map ? !map->phase && map->epoch >= epoch : !wanted->count;

	for (unsigned i = 0; i < census->count; i++) {
		const struct map *own = &census->servers[i].standing.map;

		if (map && map->phase && map_has(map, i))
			announce_delays(change, map, i, said);
		if (own->id == id)
			is_settled &= !own->phase && own->epoch >= (map ? map->epoch : epoch);
		else if (map && map_has(map, i))
			is_settled = false;
	}
	for (uint32_t i = 0; map && is_settled && i < map->count; i++)
		is_settled = serves(change, map->name, map->members[i]);
	return is_settled;
}

static void await(struct change *change, const struct map *map)
{
	json_t *said = json_object();
	struct problem problem;
	uint64_t since = clock_now();

	for (;;
	     clock_sleep(min(max((clock_now() - since) / 20, POLL_PERIOD / 5), 20 * POLL_PERIOD))) {
		if (census_take(&change->census, &problem))
			announce(said, "the servers", problem.text);
		else if (has_settled(change, map, said))
			break;
	}
	json_decref(said);
}

static int propose(struct change *change, unsigned leader, struct map *map)
{
	map->epoch++;
	map_index(map);

	int error = census_propose(&change->census, leader, map);

	if (error == -EPERM)
		return refuse("only the user that the servers run as may change a group");
	if (error == -EAGAIN)
		return refuse(
			"group %s was changed meanwhile; see 'hadash group list', and try again",
			map->name);
	if (error)
		return refuse(
			"hadafsd-%u did not confirm the change: %s; run this again to finish it",
			leader, strerror(-error));
	await(change, map);
	return 0;
}

/* Copies the group's map. Unless `any_state`, it has settled and all its members are there. */
static int fetch_map(struct change *change, bool any_state, struct map *map)
{
	const struct map *latest = census_map(&change->census, change->group);

	if (latest && latest->phase && !any_state) {
		log_info("group %s is still changing; waiting for that first", change->group);
		*map = *latest;
		await(change, map);
		latest = census_map(&change->census, change->group);
	}
	if (!latest)
		return refuse("no server that is up knows group %s; see 'hadash group list'",
			      change->group);
	*map = *latest;
	for (uint32_t i = 0; i < map->count; i++) {
		unsigned server = map->members[i];

		if (!census_is_there(&change->census, map, server) &&
		    !(any_state && change->chosen[server]))
			return refuse("hadafsd-%u is %s, and a change needs every server; bring it "
				      "back, or "
				      "give it up with 'hadash group remove %s hadafsd-%u --lost'",
				      server, census_state(&change->census, map, server), map->name,
				      server);
	}
	return 0;
}

/* A server that has left a group is still a bridge to it, for the clients that it had. */
static int check_free(struct change *change, const struct map *map, unsigned server)
{
	const struct census *census = &change->census;
	const struct map *own = &census->servers[server].standing.map,
			 *other = census_group_of(census, server);
	const struct host *host = &hadafs_service(census->config)->servers.hosts[server];
	struct server_status status = {0};

	if (census->servers[server].error)
		return refuse(census->servers[server].error == -ENXIO
				      ? "the other servers' configs lack hadafsd-%u; add it to "
					"their lists"
				      : "hadafsd-%u is down; start it",
			      server);
	if (other)
		return refuse("hadafsd-%u is in group %s; remove it from that first", server,
			      other->name);
	if (!own->count || own->id == map->id || change->is_forced)
		return 0;
	server_status_fetch(host, STATUS_LIMIT, &status, NULL);

	/* That question took one connection, and the census may have another. */
	if (status.connections > 1U + (census->server == server))
		return refuse("hadafsd-%u still has clients of group %s; mount those anew, or cut "
			      "them off with --force",
			      server, own->name);
	return 0;
}

/* Returns how many of the chosen are new to the map, or -1. */
static int enlist(struct change *change, struct map *map, enum role role)
{
	int count = 0;

	for (unsigned i = 0; i < change->census.count; i++) {
		if (!change->chosen[i] || map_has(map, i))
			continue;
		if (check_free(change, map, i))
			return -1;
		map->roles[i] = (uint8_t)role;
		map->stores[i] = change->census.servers[i].standing.store;
		count++;
	}
	map_index(map);
	return count;
}

static void set_users(const struct change *change, struct map *map)
{
	map->user_count = change->user_count;
	memcpy(map->users, change->users, sizeof(map->users));
}

int group_create(struct change *change)
{
	struct map map = {.id = random_id()};

	if (census_map(&change->census, change->group))
		return refuse("group %s exists; grow it with 'hadash group add'", change->group);
	snprintf(map.name, sizeof(map.name), "%s", change->group);
	set_users(change, &map);
	return enlist(change, &map, ROLE_STAYING) < 0 ? EXIT_FAILURE
						      : propose(change, map_leader(&map), &map);
}

int group_add(struct change *change)
{
	struct map map = {0};

	if (fetch_map(change, false, &map))
		return EXIT_FAILURE;

	int count = enlist(change, &map, ROLE_JOINING);

	map.phase = PHASE_NAMES;
	return count <= 0 ? count < 0 : propose(change, map_leader(&map), &map);
}

static int give_up(struct change *change, struct map *map, bool is_new)
{
	struct options options = *change->site.options;
	struct site site;

	if (is_new && propose(change, map_leader(map), map))
		return EXIT_FAILURE;
	if (!is_new)
		await(change, map);
	options.group = change->group;
	if (site_open(&site, &options))
		return EXIT_FAILURE;

	int status = site_close(&site, site_connect(&site) ?: fsck_run(&site, FSCK_LIST_LOSSES));

	log_warning("files whose name and record were both on a lost server are gone too, and "
		    "can't be listed");
	return status;
}

int group_remove(struct change *change)
{
	uint16_t staying[GROUP_MEMBERS_MAX];
	struct map map = {0};
	bool is_new = false;

	if (fetch_map(change, change->gives_up, &map))
		return EXIT_FAILURE;

	unsigned leader = map_leader(&map);

	for (unsigned i = 0; i < change->census.count; i++) {
		if (change->chosen[i] && change->gives_up && !map.roles[i])
			return refuse("hadafsd-%u is not in group %s; see 'hadash group list'", i,
				      map.name);
		if (!change->chosen[i] || !map_has(&map, i))
			continue;
		if (change->gives_up && census_is_there(&change->census, &map, i))
			return refuse("hadafsd-%u is up, with its data; remove it without --lost",
				      i);
		map.roles[i] = change->gives_up ? ROLE_LOST : ROLE_LEAVING;
		is_new = true;
	}
	map_index(&map);
	if (change->gives_up)
		map_recover(&map);
	if (!map_list_open(&map, staying))
		return refuse("that would leave group %s with no server; use 'hadash group delete'",
			      map.name);
	if (change->gives_up)
		return give_up(change, &map, is_new);
	map.phase = PHASE_DATA;
	return is_new ? propose(change, leader, &map) : 0;
}

/* By force it needs no member: only some server that knows the group. */
int group_delete(struct change *change)
{
	const struct server_entry *servers = change->census.servers;
	struct map map = {0};

	memset(change->chosen, change->is_forced, sizeof(change->chosen));
	if (fetch_map(change, change->is_forced, &map))
		return EXIT_FAILURE;
	for (uint32_t i = 0; i < map.count && !change->is_forced; i++)
		if (servers[map.members[i]].standing.has_names)
			return refuse("group %s has files; remove those first, or destroy them "
				      "with --force",
				      map.name);

	unsigned leader = map_leader(&map);

	if (!census_is_there(&change->census, &map, leader))
		for (leader = 0; servers[leader].standing.map.id != map.id;)
			leader++;
	memset(map.roles, ROLE_NONE, sizeof(map.roles));
	map.phase = PHASE_SETTLED;
	for (size_t i = 0; i < change->census.count; i++)
		change->chosen[i] = servers[i].standing.map.id == map.id;

	int status = propose(change, leader, &map);
	struct waiter waiter = waiter_for(RESTART_LIMIT);

	for (unsigned i = 0; !status && i < change->census.count; i++)
		while (change->chosen[i] && !serves(change, NO_GROUP, i) &&
		       !wait_for_time(POLL_PERIOD, &waiter))
			;
	return status;
}

int group_limit(struct change *change)
{
	struct map map = {0};

	if (fetch_map(change, false, &map))
		return EXIT_FAILURE;
	set_users(change, &map);
	return propose(change, map_leader(&map), &map);
}

#include "hadafs/server/mesh/gossip.h"

#include "core/random.h"
#include "core/setup/log.h"
#include "hadafs/server/mesh/directories.h"
#include "hadafs/server/mesh/upkeep.h"
#include "hadafs/server/store/membership.h"

#define QUICK_PERIOD (20 * NS_PER_MS)
#define SLOW_PERIOD NS_PER_SECOND
#define EAGER_TIME (5 * NS_PER_SECOND) /* after a start with no group */

static void log_role(const struct store *store)
{
	const struct map *map = store->map;

	if (map->id && store_is_in_doubt(store))
		log_error(
			"this is not the store that has this server's share of group %s; put that "
			"back, or give it up with 'hadash group remove %s hadafsd-%u --lost'",
			map->name, map->name, store->number);
	else if (map->id)
		log_info("group %s has %u server%s at epoch %ju%s%s", map->name, map->count,
			 map->count == 1 ? "" : "s", (uintmax_t)map->epoch,
			 map->phase ? ", and is changing" : "",
			 map_has(map, store->number) ? "" : "; this server is not in it");
}

static bool is_worth_taking(const struct group *group, const struct map *offered)
{
	const struct store *store = &group->store;
	const struct map *own = store->map;

	if (!offered->id || offered->id == own->id)
		return offered->epoch > own->epoch;
	if (!own->id)
		return map_has(offered, group->self) ||
		       !strcmp(offered->name, group->settings->group);
	return !store_is_member(store) && map_has_store(offered, group->self, store->id);
}

/* With `only_next`, a map of the same group must be the very next. */
static int take(struct group *group, const struct map *offered, bool only_next)
{
	if (!is_worth_taking(group, offered))
		return -EAGAIN;
	if (offered->count && !group_knows(group, offered->members[offered->count - 1]))
		log_error("%s lacks hadafsd-%u of group %s; give all servers the same list",
			  group->settings->config, offered->members[offered->count - 1],
			  offered->name);

	LOCKED(&group->changing);
	const struct map *own = group_map(group);

	if (!is_worth_taking(group, offered) ||
	    (only_next && own->id == offered->id && offered->epoch != own->epoch + 1))
		return -EAGAIN;

	int error = membership_change(&group->store, offered);

	if (error)
		return error;
	directories_forget_all(group->directories);
	for (unsigned i = 0; i < group->count; i++)
		group->members[i].away_until = 0;
	log_role(&group->store);
	upkeep_wake(group);
	crash_point("regrouped");
	return 0;
}

static bool is_same(const struct map *a, const struct map *b)
{
	return map_tag(a) == map_tag(b) && !memcmp(a->roles, b->roles, sizeof(a->roles)) &&
	       !memcmp(a->users, b->users, sizeof(a->users)) && a->user_count == b->user_count;
}

static int take_given(struct inquiry *inquiry, bool only_next)
{
	AUTO_FREE struct map *offered = must_realloc(NULL, sizeof(*offered));

	code_map((struct codec){&inquiry->given, true}, offered);

	int error =
		wire_finished(&inquiry->given) ? take(inquiry->group, offered, only_next) : -EINVAL;

	/* A proposal is made again if its answer was lost. */
	return error == -EAGAIN && is_same(group_map(inquiry->group), offered) ? 0 : error;
}

int gossip_on_proposal(struct inquiry *inquiry)
{
	return take_given(inquiry, true);
}

static bool note_name(void *has_names, UNUSED const struct db_key *key, UNUSED struct wire value)
{
	*(uint32_t *)has_names = true;
	return false;
}

int gossip_on_standing(struct inquiry *inquiry)
{
	AUTO_FREE struct standing *standing = must_realloc(NULL, sizeof(*standing));
	struct progress *progress = inquiry->group->progress;
	struct store *store = inquiry->store;
	struct fs_stats stats = {0};

	take_given(inquiry, false);
	store_measure(store, &stats);
	*standing = (struct standing){
		.store = store->id,
		.size = stats.blocks * stats.block_size,
		.available = stats.blocks_available * stats.block_size,
		.map = *store->map,
	};
	if (inquiry->number)
		db_scan_table(store->db, TABLE_NAMES, note_name, &standing->has_names);

	LOCKED(&progress->mutex);
	standing->finished = progress->finished;
	standing->delays_size = standing->map.phase ? progress->delays_size : 0;
	memcpy(standing->delays, progress->delays, standing->delays_size);
	code_standing(inquiry->out, standing);
	return 0;
}

static int offer(struct group *group, unsigned server, struct request request,
		 const struct map *map, struct reply *reply, struct patience *patience)
{
	uint8_t bytes[MAP_SIZE_MAX];
	struct wire wire = wire_over(bytes, sizeof(bytes));

	code_map((struct codec){&wire, false}, (struct map *)map);
	request.data = bytes;
	request.data_length = (uint32_t)wire_used(&wire);
	return member_call(group, server, &request, reply, patience);
}

static int swap_maps(struct group *group, unsigned server, bool in_full, struct standing *standing)
{
	AUTO_FREE void *room = must_realloc(NULL, STANDING_SIZE_MAX);
	struct request request = question(ASK_STANDING, in_full);
	struct reply reply = {.data = room};

	request.length = STANDING_SIZE_MAX;

	int error = offer(group, server, request, group_map(group), &reply, NULL);
	struct wire wire = wire_over(room, reply.data_length);

	if (error)
		return error;
	code_standing((struct codec){&wire, true}, standing);
	if (!wire_finished(&wire))
		return -EIO;
	take(group, &standing->map, false);
	return 0;
}

int gossip_with(struct group *group, unsigned server, struct standing *standing)
{
	if (!group_knows(group, server))
		return -ENXIO;
	group->members[server].away_until = 0;
	return swap_maps(group, server, true, standing);
}

int gossip_propose(struct group *group, unsigned server, const struct map *map)
{
	struct request request = question(ASK_PROPOSE, 0);
	struct patience patience = patience_of(group);

	request.length = 0;

	int error = offer(group, server, request, map, &(struct reply){0}, &patience);

	return error == -EREMCHG ? -EIO : error;
}

void gossip_catch_up(struct group *group, const struct map *seen)
{
	AUTO_FREE struct standing *standing = must_realloc(NULL, sizeof(*standing));

	for (uint32_t i = 0; i < seen->count && group_map(group) == seen; i++)
		swap_maps(group, seen->members[i], false, standing);
}

/*
 * A new store serves nothing until it knows that it replaces none: it has a map from another
 * server, or all stores are new. Then the first server founds a group of them all.
 */
static void look_for_group(struct group *group, struct standing *standing)
{
	AUTO_FREE struct map *first = must_realloc(NULL, sizeof(*first));
	bool all_are_new = true;

	*first = (struct map){.id = random_id(), .epoch = 1};
	snprintf(first->name, sizeof(first->name), "%s", group->settings->group);
	for (unsigned server = 0; server < group->count && !group->stopping; server++) {
		if (gossip_with(group, server, standing) || standing->map.id) {
			all_are_new = false;
			continue;
		}
		first->roles[server] = ROLE_STAYING;
		first->stores[server] = standing->store;
	}
	map_index(first);
	if (all_are_new && first->count == group->count && group->self == 0)
		take(group, first, false);
}

static void lead(struct group *group, const struct map *map, struct standing *standing)
{
	bool all_have_finished = true;

	for (uint32_t i = 0; i < map->count && !group->stopping; i++)
		all_have_finished &= swap_maps(group, map->members[i], false, standing) == 0 &&
				     standing->finished == map_tag(map);
	if (!all_have_finished || group->stopping)
		return;
	standing->map = *map;
	map_advance(&standing->map);
	take(group, &standing->map, true);
}

/* Tells everyone of a map that this server has made, or has found in its store. */
static bool must_tell(const struct group *group, const struct map *map)
{
	const struct map *told = group->progress->told;

	return told != map && (!told || map_leader(map) == group->self || !map->count ||
			       (told->count && map_leader(told) == group->self));
}

uint64_t gossip_run(struct group *group)
{
	AUTO_FREE struct standing *standing = must_realloc(NULL, sizeof(*standing));
	struct progress *progress = group->progress;
	const struct map *map = group_map(group);

	if (!map->id) {
		progress->told = map;
		look_for_group(group, standing);
		return clock_now() < progress->started + EAGER_TIME ? QUICK_PERIOD
								    : SLOW_PERIOD / 4;
	}
	for (unsigned server = 0; must_tell(group, map) && server < group->count; server++)
		if (!group->stopping)
			swap_maps(group, server, false, standing);
	progress->told = map;
	if (map->phase && map_leader(map) == group->self && store_is_member(&group->store)) {
		lead(group, map, standing);
		return QUICK_PERIOD;
	}
	progress->partner = (progress->partner + 1) % group->count;
	swap_maps(group, progress->partner, false, standing);
	return SLOW_PERIOD;
}

void gossip_start(struct group *group)
{
	group->progress = must_realloc(NULL, sizeof(*group->progress));
	*group->progress = (struct progress){
		.mutex = PTHREAD_MUTEX_INITIALIZER, .partner = group->self, .started = clock_now()};
	log_role(&group->store);
}

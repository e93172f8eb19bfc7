#include "hadafs/map.h"

void map_index(struct map *map)
{
	map->count = 0;
	for (uint16_t server = 0; server < GROUP_MEMBERS_MAX; server++)
		if (map_has(map, server))
			map->members[map->count++] = server;
}

/* A value that is too large fails the wire, and becomes 0. */
static uint32_t code_below(struct codec codec, uint32_t value, uint32_t limit)
{
	code32(codec, &value);
	codec.wire->failed |= value >= limit;
	return value < limit ? value : 0;
}

static void code_roles(struct codec codec, struct map *map)
{
	uint32_t known = GROUP_MEMBERS_MAX;

	while (known && !map->roles[known - 1])
		known--;
	known = code_below(codec, known, GROUP_MEMBERS_MAX + 1);
	for (uint32_t server = 0; server < known; server++) {
		uint32_t role = code_below(codec, map->roles[server], ROLE_LIMIT);

		code64(codec, &map->stores[server]);
		if (codec.reading)
			map->roles[server] = (uint8_t)role;
	}
}

void code_map(struct codec codec, struct map *map)
{
	const char *name = map->name;

	if (codec.reading)
		*map = (struct map){0};
	code64(codec, &map->id);
	code64(codec, &map->epoch);
	code_string(codec, &name);

	uint32_t phase = code_below(codec, map->phase, PHASE_LIMIT);
	uint32_t user_count = code_below(codec, map->user_count, GROUP_USERS_MAX + 1);

	for (uint32_t i = 0; i < user_count; i++)
		code32(codec, &map->users[i]);
	code_roles(codec, map);
	if (!codec.reading)
		return;
	map->phase = phase;
	map->user_count = user_count;
	if (name && strlen(name) <= GROUP_NAME_MAX)
		stpcpy(map->name, name);
	else
		codec.wire->failed = true;
	map_index(map);
}

size_t map_list_open(const struct map *map, uint16_t members[GROUP_MEMBERS_MAX])
{
	size_t count = 0;

	for (uint32_t i = 0; i < map->count; i++)
		if (map_is_open(map, map->members[i]))
			members[count++] = map->members[i];
	return count;
}

unsigned map_leader(const struct map *map)
{
	for (uint32_t i = 0; i < map->count; i++)
		if (map->roles[map->members[i]] != ROLE_JOINING)
			return map->members[i];
	return map->members[0];
}

uint64_t mix(uint64_t x)
{
	x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
	return x ^ x >> 31;
}

/* Rendezvous hashing: when a member comes or goes, only its own names move. */
static unsigned highest(const struct map *map, uint64_t hash, enum role left_out)
{
	unsigned chosen = map->members[0];
	uint64_t best = 0;

	for (uint32_t i = 0; map->count > 1 && i < map->count; i++) {
		unsigned member = map->members[i];
		uint64_t score = mix(hash ^ mix(member + 1));

		if (score > best && map->roles[member] != left_out) {
			best = score;
			chosen = member;
		}
	}
	return chosen;
}

unsigned map_keeper(const struct map *map, uint64_t hash)
{
	return highest(map, hash, map->phase == PHASE_NAMES ? ROLE_LEAVING : ROLE_JOINING);
}

unsigned map_former_keeper(const struct map *map, uint64_t hash)
{
	return highest(map, hash, ROLE_JOINING);
}

unsigned map_choose(const struct map *map, uint64_t hash)
{
	return highest(map, hash, ROLE_LEAVING);
}

void map_advance(struct map *map)
{
	map->epoch++;
	if (--map->phase != PHASE_SETTLED)
		return;
	for (uint32_t i = 0; i < map->count; i++)
		map->roles[map->members[i]] =
			map_is_open(map, map->members[i]) ? ROLE_STAYING : ROLE_NONE;
	map_index(map);
}

void map_recover(struct map *map)
{
	bool all_are_joining = true;

	for (uint32_t i = 0; i < map->count; i++)
		all_are_joining &= map->roles[map->members[i]] == ROLE_JOINING;
	for (uint32_t i = 0; all_are_joining && i < map->count; i++)
		map->roles[map->members[i]] = ROLE_STAYING;
}

void code_standing(struct codec codec, struct standing *standing)
{
	code64(codec, &standing->store);
	code64(codec, &standing->finished);
	code64(codec, &standing->size);
	code64(codec, &standing->available);
	code32(codec, &standing->has_names);
	code_map(codec, &standing->map);
	standing->delays_size = code_below(codec, standing->delays_size, DELAYS_SIZE_MAX + 1);
	if (codec.reading)
		wire_get(codec.wire, standing->delays, standing->delays_size);
	else
		wire_put(codec.wire, standing->delays, standing->delays_size);
}

#include "hadafs/map.h"
#include "tests/unit/unit.h"

#define ROUNDS 2000

/* In the middle of a change that adds servers, or that removes some. */
static struct map any_map(struct dice *dice, enum role changing)
{
	struct map map = {
		.id = dice_number(dice, 64), .epoch = 7, .name = "g", .phase = PHASE_NAMES};

	for (unsigned left = 1 + dice_throw(dice, 6); left; left--)
		map.roles[dice_throw(dice, 12)] = (uint8_t)changing;
	for (unsigned left = 1 + dice_throw(dice, 6); left; left--)
		map.roles[dice_throw(dice, 12)] = ROLE_STAYING;
	dice_fill(dice, map.stores, 12 * sizeof(*map.stores));
	map_index(&map);
	return map;
}

static void only_names_of_servers_that_come_or_go_move(UNUSED void **state)
{
	struct dice dice = dice_start();
	unsigned moved = 0;

	for (int round = 0; round < ROUNDS; round++) {
		struct map map = any_map(&dice, round % 2 ? ROLE_JOINING : ROLE_LEAVING),
			   next = map;
		uint64_t hash = dice_number(&dice, 63);
		unsigned from = map_former_keeper(&map, hash), to = map_keeper(&map, hash);

		map_advance(&next);
		assert_int_equal(next.phase, PHASE_SETTLED);
		assert_int_equal(map_keeper(&next, hash), to);
		assert_int_equal(map_former_keeper(&next, hash), to);
		assert_true(map_is_open(&map, map_choose(&map, hash)));
		assert_int_equal(from != to,
				 map.roles[from] == ROLE_LEAVING || map.roles[to] == ROLE_JOINING);
		moved += from != to;
	}
	assert_in_range(moved, ROUNDS / 4, 3 * ROUNDS / 4);
}

static void map_survives_the_wire_and_damage_stays_in_bounds(UNUSED void **state)
{
	struct dice dice = dice_start();

	for (int round = 0; round < ROUNDS; round++) {
		struct map map = any_map(&dice, ROLE_LEAVING), back;
		uint8_t bytes[MAP_SIZE_MAX];
		struct wire wire = wire_over(bytes, sizeof(bytes));

		code_map((struct codec){&wire, false}, &map);

		uint32_t size = (uint32_t)wire_used(&wire);

		wire = wire_over(bytes, size);
		code_map((struct codec){&wire, true}, &back);
		assert_true(wire_finished(&wire));
		assert_int_equal(map_tag(&back), map_tag(&map));
		assert_memory_equal(back.members, map.members, sizeof(map.members));
		assert_true(map_has_store(&back, map.members[0], map.stores[map.members[0]]));

		AUTO_FREE uint8_t *damaged = dice_damage(&dice, bytes, &size);

		wire = wire_over(damaged, size);
		code_map((struct codec){&wire, true}, &back);
		assert_true(back.phase < PHASE_LIMIT && back.user_count <= GROUP_USERS_MAX);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_names_of_servers_that_come_or_go_move),
		cmocka_unit_test(map_survives_the_wire_and_damage_stays_in_bounds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

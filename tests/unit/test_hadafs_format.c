/* What a HADAFS store holds, and where its names go. */
#include "hadafs/server/mesh/group.h"
#include "hadafs/server/store/ledger.h"
#include "tests/unit/unit.h"

#define ROUNDS 2000

static struct summary any_summary(struct dice *dice)
{
	struct summary summary = {
		.attr = {.id = {dice_number(dice, 63), dice_number(dice, 64)},
			 .mode = (uint32_t)dice_number(dice, 16),
			 .size = dice_number(dice, 63),
			 .mtime = {(time_t)dice_number(dice, 64), dice_throw(dice, NS_PER_SECOND)}},
		.parent = dice_number(dice, 63),
		.stripe_size = 4096,
		.stripe_count = dice_throw(dice, STRIPES_MAX + 1),
	};

	for (uint32_t i = 0; i < summary.stripe_count; i++)
		summary.stripes[i] = (uint16_t)dice_throw(dice, GROUP_MEMBERS_MAX);
	return summary;
}

static uint32_t encode(struct record *record, uint8_t *bytes, size_t room)
{
	struct wire wire = wire_over(bytes, room);

	code_summary((struct codec){&wire, false}, &record->summary);
	assert_true(wire_used(&wire) <= SUMMARY_SIZE_MAX);
	wire_put(&wire, record->items, record->items_size);
	assert_false(wire.failed);
	return (uint32_t)wire_used(&wire);
}

static void items_agree_with_a_model_through_storage(UNUSED void **state)
{
	static const char *const texts[] = {"a", "ab", "user.\xff\n"};
	struct dice dice = dice_start();
	uint32_t model[2][3] = {0}; /* each item's size plus 1 */
	uint8_t bytes[4 * KIB];
	AUTO_RECORD(record);

	for (int round = 0; round < ROUNDS; round++) {
		unsigned number = dice_throw(&dice, 2), text = dice_throw(&dice, 3);
		struct item item = {ITEM_NAME, number, texts[text], NULL, 0};
		uint32_t *known = &model[number][text];

		assert_int_equal(record_find(&record, &item) ? item.size + 1 : 0, *known);
		assert_int_equal(record_remove(&record, &item), *known != 0);
		*known = dice_throw(&dice, 5);
		if (*known)
			record_add(&record, &(struct item){ITEM_NAME, number, texts[text], "xyz",
							   *known - 1});

		struct summary summary = record.summary = any_summary(&dice);
		uint32_t size = encode(&record, bytes, sizeof(bytes));

		record_free(&record);
		assert_int_equal(record_decode(bytes, size, &record), 0);
		assert_int_equal(record.summary.attr.size, summary.attr.size);
		assert_int_equal(record.summary.attr.mtime.tv_sec, summary.attr.mtime.tv_sec);
		assert_memory_equal(record.summary.stripes, summary.stripes,
				    sizeof(summary.stripes));
	}
}

static void damaged_record_is_refused_or_means_what_it_says(UNUSED void **state)
{
	struct dice dice = dice_start();
	uint8_t bytes[KIB], again[4 * KIB];
	unsigned refused = 0;

	for (int round = 0; round < ROUNDS; round++) {
		AUTO_RECORD(record);
		AUTO_RECORD(found);

		record.summary = any_summary(&dice);
		record_add(&record, &(struct item){ITEM_XATTR, 0, "user.a", "value", 5});

		uint32_t size = encode(&record, bytes, sizeof(bytes));
		AUTO_FREE uint8_t *damaged = dice_damage(&dice, bytes, &size);

		if (record_decode(damaged, size, &found)) {
			refused++;
			continue;
		}
		assert_int_equal(encode(&found, again, sizeof(again)), size);
		assert_memory_equal(again, damaged, size);
	}
	assert_in_range(refused, 1, ROUNDS - 1);
}

static struct name numbered_name(char text[16], int number)
{
	snprintf(text, 16, "rank.%d", number);
	return (struct name){1, text};
}

static struct map map_of(size_t members)
{
	struct map map = {0};

	memset(map.roles, ROLE_STAYING, members);
	map_index(&map);
	return map;
}

static void thirty_two_members_keep_names_evenly(UNUSED void **state)
{
	const struct map map = map_of(32);
	unsigned kept[32] = {0};
	char text[16];

	for (int number = 0; number < 100000; number++)
		kept[map_keeper(&map, name_hash(numbered_name(text, number)))]++;
	for (size_t i = 0; i < ARRAY_SIZE(kept); i++)
		assert_in_range(kept[i], 100000 / 32 * 9 / 10, 100000 / 32 * 11 / 10);
}

static void new_member_takes_names_and_no_others_move(UNUSED void **state)
{
	const struct map before = map_of(3), after = map_of(4);
	unsigned moved = 0;
	char text[16];

	for (int number = 0; number < 4000; number++) {
		uint64_t hash = name_hash(numbered_name(text, number));

		if (map_keeper(&after, hash) == 3)
			moved++;
		else
			assert_int_equal(map_keeper(&after, hash), map_keeper(&before, hash));
	}
	assert_in_range(moved, 900, 1100);
}

static int create_record(struct store *store, uint64_t file)
{
	uint8_t bytes[STEP_SIZE_MAX];
	struct wire wire = wire_over(bytes, sizeof(bytes));
	struct step step = {STEP_CREATE, .file = file, .name = {ROOT_ID.ino, "f"},
			    .summary.attr.id.ino = file};

	code_step((struct codec){&wire, false}, &step);
	return ledger_run(store, 0, wire_over(bytes, wire_used(&wire)));
}

static void repeated_id_overwrites_no_record(UNUSED void **state)
{
	const struct hadafs_settings settings = {.store = "store", .count = 1};
	static struct store store;

	assert_int_equal(store_open(&settings, &store, NULL), 0);

	uint64_t first = store_new_id(&store);

	assert_int_equal(create_record(&store, first), 0);
	assert_int_equal(create_record(&store, first + 2), 0);
	assert_true(store_surely_lacks(&store, first + 3));
	assert_int_equal(create_record(&store, first + 2), -EAGAIN);
	store_close(&store);

	assert_int_equal(store_open(&settings, &store, NULL), 0);
	assert_int_equal(create_record(&store, first + 1), 0);
	assert_int_equal(create_record(&store, first + 2), -EAGAIN);
	store_close(&store);
}

static uint64_t first_id_of(const char *path)
{
	const struct hadafs_settings settings = {.store = path, .count = 1};
	static struct store store;

	assert_int_equal(store_open(&settings, &store, NULL), 0);

	uint64_t id = store_new_id(&store);

	store_close(&store);
	return id;
}

static void replacement_store_gives_later_ids_than_the_lost_one(UNUSED void **state)
{
	uint64_t first = first_id_of("lost"), after_restart = first_id_of("lost");

	assert_true(after_restart > first);
	clock_sleep(10 * NS_PER_MS); /* ids may run 4 ms ahead of the clock */
	assert_true(first_id_of("replacement") > after_restart);
}

static void ids_go_on_rising_when_the_clock_is_set_back(UNUSED void **state)
{
	const struct hadafs_settings settings = {.store = "store", .count = 1};
	static struct store store;

	assert_int_equal(store_open(&settings, &store, NULL), 0);
	store.last_id += 3600 * NS_PER_SECOND / NS_PER_US; /* as if it had been an hour ahead */

	uint64_t last = store_new_id(&store);

	for (unsigned i = 0; i < 10000; i++)
		last = store_new_id(&store);
	store_close(&store);
	assert_true(first_id_of("store") > last);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(items_agree_with_a_model_through_storage),
		cmocka_unit_test(damaged_record_is_refused_or_means_what_it_says),
		cmocka_unit_test(thirty_two_members_keep_names_evenly),
		cmocka_unit_test(new_member_takes_names_and_no_others_move),
		scratch_test(repeated_id_overwrites_no_record),
		scratch_test(replacement_store_gives_later_ids_than_the_lost_one),
		scratch_test(ids_go_on_rising_when_the_clock_is_set_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

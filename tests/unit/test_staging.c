#include <fnmatch.h>

#include "hadafs/server/mover/batch.h"
#include "hadafs/server/mover/excludes.h"
#include "hadafs/server/mover/likeness.h"
#include "tests/unit/unit.h"

static const char *const paths[] = {"", "/", "a", "a/b/", "../\n\xff"};

static struct staging random_staging(struct dice *dice, const char *sources[4])
{
	struct staging staging = {
		.kind = STAGING_IN + dice_throw(dice, 2),
		.flags = dice_throw(dice, STAGING_MOVE),
		.umask = dice_throw(dice, 01000),
		.rate = dice_throw(dice, 2) ? 0 : RATE_MIN + dice_number(dice, 40),
		.hadafs_root = dice_pick(dice, paths),
		.global_root = dice_pick(dice, paths),
		.destination = dice_pick(dice, paths),
		.sources = {1 + dice_throw(dice, 4), sources},
		.excludes = {dice_throw(dice, 4), sources},
	};

	for (int i = 0; i < 4; i++)
		sources[i] = dice_pick(dice, paths);
	return staging;
}

static bool is_taken(const uint8_t *bytes, size_t size)
{
	uint8_t again[KIB];
	struct wire in = wire_over(bytes, size), out = wire_over(again, sizeof(again));
	struct staging staging = {0};

	code_staging((struct codec){&in, true}, &staging);
	if (wire_finished(&in)) {
		code_staging((struct codec){&out, false}, &staging);
		assert_int_equal(wire_used(&out), size);
		assert_memory_equal(again, bytes, size);
		assert_null(staging_conflict(staging.flags));
	}
	staging_free(&staging);
	return wire_finished(&in);
}

static void damaged_staging_is_refused_or_means_what_it_says(UNUSED void **state)
{
	struct dice dice = dice_start();
	unsigned refused = 0;

	for (int round = 0; round < 5000; round++) {
		const char *sources[4];
		uint8_t bytes[KIB];
		struct wire wire = wire_over(bytes, sizeof(bytes));
		struct staging staging = random_staging(&dice, sources);

		code_staging((struct codec){&wire, false}, &staging);
		assert_true(is_taken(bytes, wire_used(&wire)));

		uint32_t size = (uint32_t)wire_used(&wire);
		AUTO_FREE uint8_t *damaged = dice_damage(&dice, bytes, &size);

		refused += !is_taken(damaged, size);
	}
	assert_in_range(refused, 1000, 4999);
}

static void damaged_batch_gives_only_whole_jobs(UNUSED void **state)
{
	struct job directory = {JOB_DIRECTORY, .from = {{1, 3}, "from"}, .to = {{5, 7}, "to"}};
	struct job file = {JOB_FILE, .from.path = "", .name = "a", .new_name = "b"};
	struct dice dice = dice_start();
	unsigned taken = 0;
	AUTO_BUFFER(batch);

	BUFFER_CODE(&batch, JOB_SIZE_MAX, code_job, &directory);
	BUFFER_CODE(&batch, JOB_SIZE_MAX, code_job, &file);
	for (int round = 0; round < 5000; round++) {
		uint32_t size = (uint32_t)batch.size;
		AUTO_FREE uint8_t *damaged = dice_damage(&dice, batch.data, &size);
		struct wire wire = wire_over(damaged, size);

		for (struct job job = {0}; job_next(&wire, &job); taken++)
			assert_true(job.from.path && job.to.path &&
				    (job.kind == JOB_PART || (job.name && job.new_name)));
	}
	assert_in_range(taken, 100, 4999);
}

static void anchored_pattern_without_double_stars_is_fnmatchs(UNUSED void **state)
{
	static const char *const parts[] = {"a",    "b",    "*a",	   "?",
					    "[ab]", "[!a]", "[[:alpha:]]", "/b"};
	struct dice dice = dice_start();
	unsigned matches = 0;

	for (int round = 0; round < 20000; round++) {
		char pattern[64] = "/", path[8] = "a";
		char *end = pattern + 1;

		for (unsigned i = dice_throw(&dice, 4); i < 4; i++)
			end = stpcpy(end, dice_pick(&dice, parts));
		for (unsigned i = 1, length = dice_throw(&dice, 6); i < length; i++)
			path[i] = "aab/"[dice_throw(&dice, 4)];

		bool expected = fnmatch(pattern + 1, path, FNM_PATHNAME) == 0;

		assert_int_equal(pattern_excludes(pattern, path, false), expected);
		matches += expected;
	}
	assert_in_range(matches, 500, 10000);
}

static void odd_patterns_are_taken_as_rsync_takes_them(UNUSED void **state)
{
	char stars[1001] = "", path[PATH_MAX] = "";

	assert_true(pattern_excludes("a\\b", "d/a\\b", false));
	assert_true(pattern_excludes("\\**", "*x", false));
	assert_true(pattern_excludes("?\xff", "\xfe\xff", false));
	assert_true(pattern_excludes("**/***", "file", false));
	assert_false(pattern_excludes("[a", "[a", false));
	assert_false(pattern_excludes("", "a", true));
	for (int i = 0; i < 999; i++)
		stars[i] = "**a"[i % 3];
	stars[999] = 'b';
	memset(path, 'a', sizeof(path) - 1);
	assert_false(pattern_excludes(stars, path, false));
}

static void only_the_exact_form_is_a_temporary_name(UNUSED void **state)
{
	assert_int_equal(temporary_run(".hadash-00000000000000ab0123456789abcdef.part"), 0xab);
	assert_int_equal(temporary_run(".hadash-00000000000000ab0123456789abcdef.part2"), 0);
	assert_int_equal(temporary_run(".hadash-00000000000000ab.part"), 0);
	assert_int_equal(temporary_run(".hadash-notes"), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(damaged_staging_is_refused_or_means_what_it_says),
		cmocka_unit_test(damaged_batch_gives_only_whole_jobs),
		cmocka_unit_test(anchored_pattern_without_double_stars_is_fnmatchs),
		cmocka_unit_test(odd_patterns_are_taken_as_rsync_takes_them),
		cmocka_unit_test(only_the_exact_form_is_a_temporary_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

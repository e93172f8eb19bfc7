#include <errno.h>
#include <inttypes.h>

#include "core/setup/size.h"
#include "tests/unit/unit.h"

static void units_are_powers_of_1024_however_spelled(void **state UNUSED)
{
	static const struct {
		const char *text;
		uint64_t size;
	} cases[] = {
		{"0", 0},
		{"4096", 4096},
		{"010", 10},
		{"512B", 512},
		{"4k", 4096},
		{"4 KB", 4096},
		{"1M", 1048576},
		{"2GiB", 2147483648},
		{"1tib", 1099511627776},
		{"18446744073709551615", UINT64_MAX},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint64_t size;

		assert_int_equal(size_parse(cases[i].text, &size), 0);
		assert_int_equal(size, cases[i].size);
	}
}

static void anything_else_is_refused(void **state UNUSED)
{
	static const char *const cases[] = {"",	    "k",   "-1",  "+1",	 "1.5G", "1,024",
					    "0x10", "4kk", "4Ki", "4iB", "4x",	 "4 4"};
	uint64_t size;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_int_equal(size_parse(cases[i], &size), -EINVAL);
	assert_int_equal(size_parse("18446744073709551616", &size), -ERANGE);
}

static void size_is_exact_or_out_of_range(void **state UNUSED)
{
	static const char *const suffixes[] = {"", "B", "iB", "b"};
	struct dice dice = dice_start();

	for (int round = 0; round < 20000; round++) {
		uint64_t count = (uint64_t)dice_throw(&dice, 1 << 20) << dice_throw(&dice, 44);
		unsigned power = dice_throw(&dice, 6);
		unsigned __int128 exact = (unsigned __int128)count << 10 * (power + 1);
		uint64_t size = 0;
		char text[32];

		sprintf(text, "%" PRIu64 "%c%s", count, "kMgTpE"[power],
			dice_pick(&dice, suffixes));
		assert_int_equal(size_parse(text, &size), exact > UINT64_MAX ? -ERANGE : 0);
		assert_int_equal(size, exact > UINT64_MAX ? 0 : (uint64_t)exact);
	}
}

static void number_keeps_to_its_bounds(void **state UNUSED)
{
	uint64_t number;

	assert_int_equal(number_parse("2", 2, 9, &number), 0);
	assert_int_equal(number_parse("9", 2, 9, &number), 0);
	assert_int_equal(number, 9);
	assert_int_equal(number_parse("1", 2, 9, &number), -ERANGE);
	assert_int_equal(number_parse("10", 2, 9, &number), -ERANGE);
	assert_int_equal(number_parse("4k", 2, 9, &number), -EINVAL);
}

static void label_takes_the_largest_unit_that_fits(void **state UNUSED)
{
	assert_string_equal(size_label(1023).text, "1023 B");
	assert_string_equal(size_label(1536).text, "1.5 KiB");
	assert_string_equal(size_label(MIB - 1).text, "1.0 MiB");
	assert_string_equal(size_label(UINT64_MAX).text, "16.0 EiB");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(units_are_powers_of_1024_however_spelled),
		cmocka_unit_test(anything_else_is_refused),
		cmocka_unit_test(size_is_exact_or_out_of_range),
		cmocka_unit_test(number_keeps_to_its_bounds),
		cmocka_unit_test(label_takes_the_largest_unit_that_fits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

#include <errno.h>
#include <fnmatch.h>

#include "core/setup/log.h"
#include "core/setup/text.h"
#include "tests/unit/unit.h"

static void start(void)
{
	log_start("tester");
	log_set_level(LOG_LEVEL_INFO);
	assert_int_equal(log_to_file("log", NULL), 0);
}

static size_t count_lines(const char *text)
{
	size_t count = 0;

	for (; *text; text++)
		count += *text == '\n';
	return count;
}

static void assert_escapes(const char *text, const char *expected)
{
	char escaped[64];

	assert_int_equal(text_escape(escaped, sizeof(escaped), text), strlen(expected));
	assert_string_equal(escaped, expected);
}

static void what_could_drive_a_terminal_is_escaped(void **state UNUSED)
{
	assert_escapes("a\nb\tc\rd\x7f", "a\\nb\\tc\\x0dd\\x7f");
	assert_escapes("\x1b[2J", "\\x1b[2J");
	assert_escapes("\xc2\x9b", "\\xc2\\x9b");	   /* the one-character form of ESC [ */
	assert_escapes("\xe2\x80\xa8", "\\xe2\\x80\\xa8"); /* the line separator */
}

static void only_valid_utf8_passes(void **state UNUSED)
{
	assert_escapes("café 数据 🌊 %s \\", "café 数据 🌊 %s \\");
	assert_escapes("caf\xe9", "caf\\xe9");
	assert_escapes("\xc0\xaf", "\\xc0\\xaf");		    /* too long a form */
	assert_escapes("\xed\xa0\x80", "\\xed\\xa0\\x80");	    /* a surrogate */
	assert_escapes("\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"); /* past the last character */
}

static void escaped_text_is_whole_wherever_it_is_cut(void **state UNUSED)
{
	static const char *const pieces[] = {"a", "\n", "é", "🌊", "\xe6", "\x95", "\x1b"};
	struct dice dice = dice_start();

	for (int round = 0; round < 5000; round++) {
		char text[64] = "", once[32], twice[128];
		size_t size = 1 + dice_throw(&dice, sizeof(once));
		char *end = text;

		for (unsigned left = dice_throw(&dice, 12); left--;)
			end = stpcpy(end, dice_pick(&dice, pieces));
		assert_true(text_escape(once, size, text) < size);
		text_escape(twice, sizeof(twice), once);
		assert_string_equal(twice, once);
	}
}

static void name_cannot_forge_a_line(void **state UNUSED)
{
	start();
	log_warning("cannot open %s", "x\nerror: forged");
	assert_int_equal(fnmatch("2*-*-*T??:??:??.???Z tester[[]*]: warning: cannot open "
				 "x\\nerror: forged\n",
				 read_file("log").text, FNM_NOESCAPE),
			 0);
}

static void long_text_is_cut_to_one_line(void **state UNUSED)
{
	char text[8 * KIB] = "";

	start();
	memset(text, '\x01', sizeof(text) - 1);
	log_info("%s", text);
	assert_int_equal(count_lines(read_file("log").text), 1);
	assert_contains(read_file("log").text, "\\x01...\n");
}

static void level_decides_what_is_written(void **state UNUSED)
{
	start();
	log_debug("hidden");
	assert_string_equal(read_file("log").text, "");
	log_set_level(LOG_LEVEL_DEBUG);
	log_debug("shown");
	assert_contains(read_file("log").text, "debug: shown\n");
}

static void reopening_follows_a_rotated_log(void **state UNUSED)
{
	start();
	assert_int_equal(rename("log", "log.1"), 0);
	assert_int_equal(log_to_file("missing/log", NULL), -ENOENT);
	log_info("before");
	assert_int_equal(log_to_file("log", NULL), 0);
	log_info("after");
	assert_contains(read_file("log.1").text, "before\n");
	assert_contains(read_file("log").text, "after\n");
}

static void failed_write_leaves_errno_alone(void **state UNUSED)
{
	assert_int_equal(log_to_file("/dev/full", NULL), 0);
	errno = ESTALE;
	log_error("lost");
	assert_int_equal(errno, ESTALE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_could_drive_a_terminal_is_escaped),
		cmocka_unit_test(only_valid_utf8_passes),
		cmocka_unit_test(escaped_text_is_whole_wherever_it_is_cut),
		scratch_test(name_cannot_forge_a_line),
		scratch_test(long_text_is_cut_to_one_line),
		scratch_test(level_decides_what_is_written),
		scratch_test(reopening_follows_a_rotated_log),
		cmocka_unit_test(failed_write_leaves_errno_alone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

#include <errno.h>
#include <fcntl.h>

#include "libio/unmounted/texts.h"
#include "tests/unit/unit.h"

static void any_working_directory_comes_back_from_its_label(UNUSED void **state)
{
	static const char *const parts[] = {"a", " (deleted)", "spillway-cwd-1.1.2.3", "\n\xff",
					    "0"};
	struct dice dice = dice_start();

	for (int round = 0; round < 2000; round++) {
		char path[256] = "", text[512] = "/tmp/.1";
		struct cwd_label read, label = {dice_number(&dice, 64),
						{dice_number(&dice, 64), dice_number(&dice, 64)},
						path};

		for (unsigned left = dice_throw(&dice, 5); left; left--)
			stpcpy(stpcpy(path + strlen(path), dice_pick(&dice, parts)),
			       left > 1 ? "/" : "");
		assert_true(
			cwd_label_write(&label, text + strlen(text), sizeof(text) - strlen(text)));
		stpcpy(text + strlen(text), " (deleted)");
		assert_true(cwd_label_read(text, &read));
		assert_true(read.volume == label.volume && file_id_equal(read.id, label.id));
		assert_string_equal(read.path, path);
	}
}

static void other_directories_have_no_label(UNUSED void **state)
{
	char texts[][48] = {"/tmp/a (deleted)", "/spillway-cwd-1.1.2.3/a",
			    "/spillway-cwd-2.1.2.3 (deleted)", "/spillway-cwd-1.1.2 (deleted)",
			    "/spillway-cwd-1.1.2.3x (deleted)"};
	struct cwd_label label = {.path = "too long for its room"};

	assert_false(cwd_label_write(&label, (char[40]){0}, 40));
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		assert_false(cwd_label_read(texts[i], &label));
}

static void first_line_gives_an_interpreter_and_one_option(UNUSED void **state)
{
	static const char *const blanks[] = {"", " ", "\t", "  \t "};
	static const char *const options[] = {NULL, "-e", "-S a  b"};
	static const char *const ends[] = {"", "\n", "\necho a b\n"};
	struct dice dice = dice_start();

	for (int round = 0; round < 1000; round++) {
		const char *option = dice_pick(&dice, options);
		struct shebang shebang;
		char line[128];

		snprintf(line, sizeof(line), "#!%s/bin/sh%s%s%s%s%s", dice_pick(&dice, blanks),
			 option ? " " : "", dice_pick(&dice, blanks), option ?: "",
			 dice_pick(&dice, blanks), dice_pick(&dice, ends));
		assert_int_equal(shebang_read(line, &shebang), 0);
		assert_string_equal(shebang.interpreter, "/bin/sh");
		assert_string_equal(shebang.option ?: "none", option ?: "none");
	}
}

static void file_without_an_interpreter_is_refused_by_its_kind(UNUSED void **state)
{
	struct shebang shebang;

	assert_int_equal(shebang_read((char[]){"\177ELF\2"}, &shebang), -EOPNOTSUPP);
	assert_int_equal(shebang_read((char[]){"echo"}, &shebang), -ENOEXEC);
	assert_int_equal(shebang_read((char[]){"#! \n/bin/sh"}, &shebang), -ENOEXEC);
	assert_int_equal(shebang_read((char[]){""}, &shebang), -ENOEXEC);
}

static void mode_opens_a_file_as_libc_would(UNUSED void **state)
{
	struct dice dice = dice_start();

	for (int round = 0; round < 500; round++) {
		char text[6] = {"rwa"[dice_throw(&dice, 3)]};

		for (unsigned at = dice_throw(&dice, 5); at; at--)
			text[at] = "+bxem"[dice_throw(&dice, 5)];
		write_file("f", "old");

		struct stream_mode mode = stream_mode_read(text);
		FILE *stream = fopen("f", text);

		assert_null(strpbrk(mode.text, "xm"));
		assert_int_equal(!stream, (mode.flags & O_CREAT) && (mode.flags & O_EXCL));
		if (!stream)
			continue;
		assert_int_equal(fcntl(fileno(stream), F_GETFL) & (O_ACCMODE | O_APPEND),
				 mode.flags & (O_ACCMODE | O_APPEND));
		assert_int_equal(fcntl(fileno(stream), F_GETFD), !!(mode.flags & O_CLOEXEC));
		fclose(stream);
		assert_string_equal(read_file("f").text, mode.flags & O_TRUNC ? "" : "old");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_working_directory_comes_back_from_its_label),
		cmocka_unit_test(other_directories_have_no_label),
		cmocka_unit_test(first_line_gives_an_interpreter_and_one_option),
		cmocka_unit_test(file_without_an_interpreter_is_refused_by_its_kind),
		scratch_test(mode_opens_a_file_as_libc_would),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

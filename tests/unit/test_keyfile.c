#include <errno.h>
#include <sys/stat.h>

#include "core/setup/keyfile.h"
#include "tests/unit/unit.h"

static struct key load(const char *path)
{
	struct problem problem;
	struct key key;

	if (keyfile_load(path, &key, &problem))
		fail_msg("%s", problem.text);
	return key;
}

static void assert_refused(const char *path, int error, const char *message)
{
	struct problem problem;
	struct key key;

	assert_int_equal(keyfile_load(path, &key, &problem), error);
	assert_contains(problem.text, message);
}

static void write_key(const char *path, int size, int last_digit)
{
	char text[8 * KIB];

	sprintf(text, "%0*d", size, last_digit);
	write_file(path, text);
	assert_int_equal(chmod(path, 0600), 0);
}

static void new_keys_are_private_and_differ(void **state UNUSED)
{
	struct stat status;

	umask(0);
	assert_int_equal(keyfile_create("a", NULL), 0);
	assert_int_equal(keyfile_create("b", NULL), 0);
	assert_int_equal(stat("a", &status), 0);
	assert_int_equal(status.st_mode & ALLPERMS, 0600);
	assert_memory_not_equal(load("a").bytes, load("b").bytes, KEY_SIZE);
}

static void existing_key_is_never_replaced(void **state UNUSED)
{
	write_file("key", "precious");
	assert_int_equal(keyfile_create("key", NULL), -EEXIST);
	assert_string_equal(read_file("key").text, "precious");
}

static void key_depends_on_every_byte_and_nothing_else(void **state UNUSED)
{
	write_key("a", 4096, 1);
	write_key("same", 4096, 1);
	write_key("other", 4096, 2);
	assert_memory_equal(load("a").bytes, load("same").bytes, KEY_SIZE);
	assert_memory_not_equal(load("a").bytes, load("other").bytes, KEY_SIZE);
}

static void key_that_others_could_use_is_refused(void **state UNUSED)
{
	static const mode_t modes[] = {0640, 0620, 0604, 0602};

	write_key("key", 32, 1);
	load("key");
	for (size_t i = 0; i < ARRAY_SIZE(modes); i++) {
		assert_int_equal(chmod("key", modes[i]), 0);
		assert_refused("key", -EPERM, "chmod it to 600");
	}
}

static void what_cannot_be_a_key_is_named(void **state UNUSED)
{
	write_key("short", 31, 1);
	write_key("long", 4097, 1);
	assert_int_equal(mkfifo("pipe", 0600), 0);
	assert_refused("short", -EINVAL, "short has 31 bytes");
	assert_refused("long", -EINVAL, "long has 4097 bytes");
	assert_refused("pipe", -EINVAL, "not a regular file");
	assert_refused("missing", -ENOENT, "copy the cluster's key there");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(new_keys_are_private_and_differ),
		scratch_test(existing_key_is_never_replaced),
		scratch_test(key_depends_on_every_byte_and_nothing_else),
		scratch_test(key_that_others_could_use_is_refused),
		scratch_test(what_cannot_be_a_key_is_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

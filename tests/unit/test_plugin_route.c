/* The kernel is the judge of where a path leads: here the mount path is an empty directory. */
#include <sys/stat.h>

#include "hadafs/plugin/route.h"
#include "tests/unit/unit.h"

static char top[PATH_MAX];

/* The config is read once, so all tests share one tree. */
static int make_tree(void **state)
{
	if (scratch_enter(state) || !getcwd(top, sizeof(top)))
		return -1;
	write_file("spillway.conf", "[hadafs]\nmount = alias/bb\n");
	return setenv("SPILLWAY_CONF", "spillway.conf", true) || mkdir("real", 0700) ||
	       mkdir("real/bb", 0700) || mkdir("real/bb2", 0700) || symlink("real", "alias") ||
	       symlink("bb", "real/near") || symlink("../alias/bb2/", "real/up") ||
	       symlink(path_format("%s/real/bb", top).text, "far") || symlink("loop", "loop");
}

static void the_mount_path_is_found_however_it_is_reached(void **state UNUSED)
{
	static const char *const paths[] = {"alias/bb/d/f", "real//./bb/d/f", "far/d/f",
					    "real/up/../near/d/f"};
	struct path inside;

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		assert_true(route_to_hadafs(paths[i], &inside));
		assert_string_equal(inside.text, path_format("%s/alias/bb/d/f", top).text);
	}
}

static void other_paths_stay_outside(void **state UNUSED)
{
	static const char *const paths[] = {NULL,	  "",	    "/",      "/..",
					    "real/bb2/f", "loop/f", "far/f/", "missing/../far/f"};
	char endless[2 * PATH_MAX] = "far/";
	struct path inside;

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		assert_false(route_to_hadafs(paths[i], &inside));
	memset(endless + 4, 'x', sizeof(endless) - 5);
	assert_false(route_to_hadafs(endless, &inside));
}

static void a_random_path_enters_when_it_does_for_the_kernel(void **state UNUSED)
{
	static const char *const parts[] = {"real", "alias", "bb", "bb2", "near",
					    "up",   "far",   "..", ".",	  ""};
	struct path mount = path_format("%s/real/bb", top), inside;
	struct dice dice = dice_start();
	unsigned entered = 0;

	for (int round = 0; round < 5000; round++) {
		struct path path = path_format("%s", round % 2 ? top : ".");
		bool enters = false;

		for (int depth = 0; depth < 5 && !enters; depth++) {
			path = path_format("%s/%s", path.text, dice_pick(&dice, parts));

			AUTO_FREE char *real = realpath(path.text, NULL);

			enters = real && strcmp(real, mount.text) == 0;
		}
		if (route_to_hadafs(path_format("%s/f", path.text).text, &inside) != enters)
			fail_msg("%s/f should%s enter", path.text, enters ? "" : " not");
		entered += enters;
	}
	assert_in_range(entered, 100, 4900);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_mount_path_is_found_however_it_is_reached),
		cmocka_unit_test(other_paths_stay_outside),
		cmocka_unit_test(a_random_path_enters_when_it_does_for_the_kernel),
	};

	return cmocka_run_group_tests(tests, make_tree, scratch_leave);
}

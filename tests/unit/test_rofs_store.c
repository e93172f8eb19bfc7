#include <errno.h>

#include "rofs/server/store.h"
#include "tests/unit/unit.h"

#define OLDER "000000000000000a"
#define NEWER "000000000000000b"

/* As docs/rofs.md has it. Stores of format 1 must stay readable. */
static const char stored[] =
	"{\"format\": 1, \"damaged\": false, \"id\": \"" OLDER
	"\", \"label\": \"x:1\", \"owner\": 7,"
	" \"created\": 1, \"type\": \"squashfs\", \"size\": 512, \"extents\": [[96, 400]], "
	"\"digest\": "
	"\"0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef\", \"source_group\": 8,"
	" \"closed_to_others\": {\"count\": 1, \"example\": \"key\"}, \"closed_to_source_group\": "
	"{\"count\": 0, \"example\": \"\"}, \"state\": \"published\", \"audience\": -2, "
	"\"revision\": 3}";

static struct store *open_store(const char *directory)
{
	struct store *store = NULL;

	assert_int_equal(store_open(directory, &store, NULL), 0);
	return store;
}

static struct image version(const char *id, enum image_state state, json_int_t revision,
			    json_int_t audience)
{
	json_t *record = json_loads(stored, 0, NULL);
	struct image image;

	assert_true(image_from_json(record, &image));
	json_decref(record);
	memcpy(image.id, id, IMAGE_ID_SIZE);
	image.state = state;
	image.revision = revision;
	image.audience = audience;
	return image;
}

static void format_1_is_read_and_a_crashs_leavings_go(void **state UNUSED)
{
	char bytes[513] = "";
	struct copy copy;

	write_file("format", "rofs store 1\n");
	write_file(OLDER ".json", stored);
	write_file(OLDER ".img", memset(bytes, 'x', 512));
	write_file(NEWER ".img", "no record");
	write_file(NEWER ".part", "half");

	struct store *store = open_store(".");

	assert_true(store_get(store, OLDER, &copy) && copy.is_whole);
	assert_true(copy.image.owner == 7 && copy.image.audience == AUDIENCE_EVERYONE &&
		    copy.image.extents[0].length == 400);
	assert_true(access(NEWER ".img", F_OK) && access(NEWER ".part", F_OK));
	assert_int_equal(store_open(".", &(struct store *){NULL}, NULL), -EBUSY);
	store_close(store);

	assert_int_equal(truncate(OLDER ".img", 100), 0);
	store = open_store(".");
	assert_true(store_get(store, OLDER, &copy) && !copy.is_whole);
	store_close(store);
}

static void news_in_any_order_ends_alike(void **state UNUSED)
{
	struct image news[] = {
		version(OLDER, IMAGE_PENDING, 0, AUDIENCE_EVERYONE),
		version(OLDER, IMAGE_PUBLISHED, 1, 5),
		version(OLDER, IMAGE_PENDING, 2, AUDIENCE_NOBODY),
		version(NEWER, IMAGE_PENDING, 0, 6),
	};
	struct dice dice = dice_start();
	struct copy copy;

	for (char name[] = "a"; *name < 'm'; ++*name) {
		struct store *store = open_store(name);

		for (unsigned left = ARRAY_SIZE(news); left; left--) {
			unsigned chosen = dice_throw(&dice, left);
			struct image next = news[chosen];

			news[chosen] = news[left - 1];
			news[left - 1] = next;
			assert_int_equal(store_merge(store, &next, NULL), 0);
		}
		store_close(store);
		store = open_store(name);
		assert_true(store_get(store, NEWER, &copy) && copy.image.state == IMAGE_REMOVED);
		assert_true(store_get(store, OLDER, &copy) && copy.image.state == IMAGE_PUBLISHED);
		assert_int_equal(copy.image.audience, AUDIENCE_NOBODY);
		store_close(store);
	}
}

static void a_fence_keeps_sessions_out_only_if_there_were_none(void **state UNUSED)
{
	struct image image = version(OLDER, IMAGE_PENDING, 0, 0);
	struct store *store = open_store("store");
	AUTO_DRAFT struct draft draft;
	const atomic_uint *faults;
	unsigned old_faults;

	assert_int_equal(draft_start(store, &draft, NULL), 0);
	assert_int_equal(store_add(store, &image, false, &draft, NULL), 0);
	assert_int_equal(store_enter(store, image.id, &faults, &old_faults), -ENOENT);
	image.state = IMAGE_PUBLISHED;
	assert_int_equal(store_merge(store, &image, NULL), 0);
	for (unsigned sessions = 1; sessions <= 2; sessions++) {
		assert_int_equal(close(store_enter(store, image.id, &faults, &old_faults)), 0);
		assert_int_equal(store_fence(store, image.id, INT64_MAX), sessions);
	}
	store_leave(store, image.id);
	store_leave(store, image.id);
	assert_int_equal(store_fence(store, image.id, INT64_MAX), 0);
	assert_int_equal(store_enter(store, image.id, &faults, &old_faults), -EAGAIN);
	store_close(store);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(format_1_is_read_and_a_crashs_leavings_go),
		scratch_test(news_in_any_order_ends_alike),
		scratch_test(a_fence_keeps_sessions_out_only_if_there_were_none),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

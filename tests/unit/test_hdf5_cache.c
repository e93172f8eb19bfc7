/* The driver's cache, over a store that lies in memory. */
#include <errno.h>

#include "hadafs/hdf5/cache.h"
#include "tests/unit/unit.h"

#define ROOM (12 * MIB) /* three times what the cache holds */

struct image {
	uint64_t size;
	char bytes[ROOM];
};

static struct image stored, model;
static struct store store;
static unsigned reads, writes, flushes;
static uint64_t last_written;
static int write_error;

static void image_write(struct image *image, const void *data, size_t length, uint64_t offset)
{
	memcpy(image->bytes + offset, data, length);
	image->size = max(image->size, offset + length);
}

static void image_resize(struct image *image, uint64_t size)
{
	memset(image->bytes + size, 0, image->size - min(image->size, size));
	image->size = size;
}

ssize_t store_read(struct store *from UNUSED, void *buffer, size_t length, uint64_t offset)
{
	length = min(length, stored.size - min(stored.size, offset));
	reads += length > 0;
	memcpy(buffer, stored.bytes + offset, length);
	return (ssize_t)length;
}

int store_write(struct store *to UNUSED, const void *data, size_t length, uint64_t offset)
{
	writes++;
	last_written = offset;
	if (!write_error)
		image_write(&stored, data, length, offset);
	return write_error;
}

int store_resize(struct store *of UNUSED, uint64_t size)
{
	image_resize(&stored, size);
	return 0;
}

int store_flush(struct store *of UNUSED, bool durably UNUSED)
{
	flushes++;
	return 0;
}

static int start(void **state)
{
	static struct cache cache;

	image_resize(&stored, 0);
	image_resize(&model, 0);
	reads = writes = flushes = write_error = 0;
	cache_init(&cache, &store, 0);
	*state = &cache;
	return 0;
}

static int stop(void **state)
{
	cache_free(*state);
	return 0;
}

static void assert_all_is_stored(void)
{
	assert_int_equal(stored.size, model.size);
	assert_true(memcmp(stored.bytes, model.bytes, model.size) == 0);
}

static void any_mix_of_calls_acts_on_one_plain_file(void **state)
{
	static char noise[256 * KIB], found[128 * KIB];
	struct cache *cache = *state;
	struct dice dice = dice_start();

	dice_fill(&dice, noise, sizeof(noise));
	for (int step = 0; step < 20000; step++) {
		size_t length = 1 + dice_number(&dice, 17);
		const char *data = noise + dice_throw(&dice, 128 * KIB);
		unsigned action = dice_throw(&dice, 400);

		/* Three short stretches, which compete for the same slots. */
		uint64_t offset = dice_throw(&dice, 3) * 4 * MIB + dice_throw(&dice, 300 * KIB);

		if (action == 0) {
			assert_int_equal(cache_resize(cache, offset), 0);
			image_resize(&model, offset);
		} else if (action == 1) {
			assert_int_equal(cache_flush(cache, false), 0);
			assert_all_is_stored();
		} else if (action % 2) {
			assert_int_equal(cache_write(cache, data, length, offset), 0);
			image_write(&model, data, length, offset);
		} else {
			assert_int_equal(cache_read(cache, found, length, offset), 0);
			assert_true(memcmp(found, model.bytes + offset, length) == 0);
		}
		assert_int_equal(cache->size, model.size);
	}
}

static void small_writes_travel_together_and_the_superblock_last(void **state)
{
	for (uint64_t offset = 0; offset < 256 * KIB; offset += 128)
		assert_int_equal(cache_write(*state, "metadata", 8, offset), 0);
	assert_int_equal(cache_flush(*state, false), 0);
	assert_int_equal(reads, 0);
	assert_int_equal(writes, 4);
	assert_int_equal(last_written, 0);
}

static void a_bypassed_cache_holds_nothing_back(void **state)
{
	char found[3];

	cache_write(*state, "one", 3, 0);
	cache_bypass(*state);
	assert_string_equal(stored.bytes, "one");
	flushes = 0;
	cache_write(*state, "two", 3, 3);
	assert_string_equal(stored.bytes, "onetwo");
	assert_int_equal(flushes, 1);
	image_write(&stored, "new", 3, 6);
	assert_int_equal(cache_read(*state, found, 3, 6), 0);
	assert_memory_equal(found, "new", 3);
}

static void a_lost_write_fails_all_that_follow(void **state)
{
	assert_int_equal(cache_write(*state, "one", 3, 0), 0);
	write_error = -ENOSPC;
	assert_int_equal(cache_write(*state, "two", 3, 4 * MIB), -ENOSPC);
	write_error = 0;
	assert_int_equal(cache_write(*state, "six", 3, 0), -ENOSPC);
	assert_int_equal(cache_resize(*state, 1), -ENOSPC);
	assert_int_equal(cache_flush(*state, false), -ENOSPC);
}

static void a_file_that_was_cut_short_gives_no_zeros(void **state)
{
	char found[3];

	image_write(&stored, "one", 3, 0);
	cache_init(*state, &store, 6);
	assert_int_equal(cache_read(*state, found, 3, 3), -ENODATA);
}

#define cache_test(test) cmocka_unit_test_setup_teardown(test, start, stop)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cache_test(any_mix_of_calls_acts_on_one_plain_file),
		cache_test(small_writes_travel_together_and_the_superblock_last),
		cache_test(a_bypassed_cache_holds_nothing_back),
		cache_test(a_lost_write_fails_all_that_follow),
		cache_test(a_file_that_was_cut_short_gives_no_zeros),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

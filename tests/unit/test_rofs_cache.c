#include "rofs/node/cache.h"
#include "tests/unit/unit.h"

#define IMAGE_SIZE (200 * MIB + 512)
#define READERS 40

/* A server whose every 512 bytes start with their offset, and which answers in any order. */
struct server {
	struct fetch {
		uint64_t offset;
		int count;
		struct iovec parts[CACHE_RUN];
	} fetches[256];
	unsigned waiting, requests;
	uint64_t bytes;
};

static void take(void *context, uint64_t offset, const struct iovec *parts, int count)
{
	struct server *server = context;
	struct fetch *fetch = &server->fetches[server->waiting++];

	*fetch = (struct fetch){.offset = offset, .count = count};
	memcpy(fetch->parts, parts, (size_t)count * sizeof(*parts));
	server->requests++;
}

static void answer(struct server *server, struct cache *cache, unsigned which)
{
	struct fetch fetch = server->fetches[which];
	uint64_t at = fetch.offset;

	assert_true(server->waiting > 0);
	server->fetches[which] = server->fetches[--server->waiting];
	for (int i = 0; i < fetch.count; i++)
		for (size_t done = 0; done < fetch.parts[i].iov_len; done += 512, at += 512)
			memcpy((char *)fetch.parts[i].iov_base + done, &at, sizeof(at));
	assert_true(at <= IMAGE_SIZE);
	server->bytes += at - fetch.offset;
	cache_arrived(cache, fetch.offset, fetch.count);
}

static bool try_read(struct cache *cache, uint64_t offset, size_t length)
{
	struct iovec parts[CACHE_RUN + 1];
	int count = cache_find(cache, offset, length, parts);
	uint64_t at = offset;

	for (int i = 0; i < count; i++)
		for (size_t done = 0; done < parts[i].iov_len; done += 512, at += 512)
			assert_memory_equal((char *)parts[i].iov_base + done, &at, sizeof(at));
	assert_int_equal(at, count ? offset + length : offset);
	if (count)
		cache_served(cache, offset, length);
	return count;
}

static void small_reads_in_order_fetch_each_byte_once_and_far_ahead(void **state UNUSED)
{
	static struct server server;
	struct cache *cache = cache_new(IMAGE_SIZE, 8 * MIB, take, &server);
	unsigned most_waiting = 0;

	for (uint64_t at = 0; at < IMAGE_SIZE; at += 64 * KIB) {
		size_t length = min(64 * KIB, IMAGE_SIZE - at);

		cache_start_round(cache);
		cache_read_ahead(cache, at, length);
		most_waiting = max(most_waiting, server.waiting);
		while (!try_read(cache, at, length))
			answer(&server, cache, 0);
	}
	assert_int_equal(server.bytes, IMAGE_SIZE);
	assert_in_range(server.requests, 200, 210);
	assert_in_range(most_waiting, 4, 8);
	cache_free(cache);
}

static void readers_that_want_more_than_fits_all_get_their_own_bytes(void **state UNUSED)
{
	static struct server server;
	struct cache *cache = cache_new(IMAGE_SIZE, 16 * MIB, take, &server);
	struct dice dice = dice_start();
	uint64_t offsets[READERS], lengths[READERS];

	for (int batch = 0; batch < 20; batch++) {
		for (int i = 0; i < READERS; i++) {
			offsets[i] = i % 4 ? 512 * (uint64_t)dice_throw(&dice, IMAGE_SIZE / 512)
					   : (uint64_t)(batch + i) * MIB;
			lengths[i] = min(MIB - (i % 4 ? 512 * dice_throw(&dice, 300) : 0),
					 IMAGE_SIZE - offsets[i]);
			cache_read_ahead(cache, offsets[i], lengths[i]);
		}
		for (int left = READERS, before; left;) {
			before = left;
			cache_start_round(cache);
			for (int i = 0; i < READERS; i++) {
				if (lengths[i] && try_read(cache, offsets[i], lengths[i])) {
					lengths[i] = 0;
					left--;
				}
			}
			if (left == before)
				answer(&server, cache, dice_throw(&dice, server.waiting));
		}
	}
	cache_free(cache);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(small_reads_in_order_fetch_each_byte_once_and_far_ahead),
		cmocka_unit_test(readers_that_want_more_than_fits_all_get_their_own_bytes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

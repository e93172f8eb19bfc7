/* Pulses on the wire, the choice of a server, and the record of unsynced writes. */
#include <errno.h>

#include "lwfs/client/unsynced.h"
#include "lwfs/pulse.h"
#include "tests/unit/unit.h"

#define ROUNDS 10000
#define BOOT (UINT64_C(1) << 32)

static struct servers servers;

static void have_servers(unsigned count)
{
	memset(&servers, 0, sizeof(servers));
	servers.count = count;
	for (unsigned i = 0; i < count; i++) {
		servers.views[i].state = SERVER_UP;
		servers.views[i].boot = BOOT;
	}
}

static void pulse_is_read_exactly_or_refused(void **state UNUSED)
{
	struct dice dice = dice_start();

	for (int round = 0; round < ROUNDS; round++) {
		uint8_t body[PULSE_SIZE_MAX];
		struct wire wire = wire_over(body, sizeof(body));
		struct pulse pulse;

		dice_fill(&dice, &pulse, sizeof(pulse));
		pulse.flags &= PULSE_STEADY | PULSE_END;
		pulse_put(&wire, &pulse);

		uint32_t whole = (uint32_t)wire_used(&wire);
		struct frame frame = {.type = OP_PULSE, .body_length = whole};
		AUTO_FREE uint8_t *damaged = dice_damage(&dice, body, &frame.body_length);
		bool is_good = frame.body_length == whole && whole > 8 &&
			       memcmp(damaged, body, 8) == 0 &&
			       damaged[whole - 4] <= (PULSE_STEADY | PULSE_END) &&
			       memcmp(damaged + whole - 3, "\0\0", 3) == 0;

		frame.body = damaged;
		assert_int_equal(pulse_get(&frame, &pulse) == 0, is_good);
		if (!is_good)
			continue;
		wire = wire_over(body, sizeof(body));
		pulse_put(&wire, &pulse);
		assert_memory_equal(body, damaged, whole);
	}
}

static void every_server_is_a_choice_once(void **state UNUSED)
{
	for (unsigned count = 1; count <= 9; count++) {
		for (unsigned node = 0; node < count * count; node++) {
			unsigned seen = 0;

			for (unsigned step = 0; step < count; step++)
				seen |= 1U << choice_among(count, node / count, node % count, step);
			assert_int_equal(seen, (1U << count) - 1);
		}
	}
}

static void draining_server_is_the_last_resort(void **state UNUSED)
{
	have_servers(3);
	servers.views[1].state = SERVER_SILENT;
	assert_int_equal(servers_pick(&servers, 1), 1);
	servers.views[1].is_draining = true;
	assert_int_equal(servers_pick(&servers, 1), 2);
	servers.views[2].state = SERVER_AWAY;
	assert_int_equal(servers_pick(&servers, 1), 0);
	servers.views[0].state = SERVER_AWAY;
	assert_int_equal(servers_pick(&servers, 1), 1);
	servers.views[1].state = SERVER_AWAY;
	assert_int_equal(servers_pick(&servers, 1), NO_SERVER);
}

static void only_a_sync_at_the_same_server_makes_writes_safe(void **state UNUSED)
{
	const uint64_t old = site_at(1, BOOT), new = site_at(0, BOOT);
	struct unsynced unsynced = {0};

	have_servers(2);
	servers.views[1].boot = 2 * BOOT;
	unsynced_note_request(&unsynced, &(struct request){.op = OP_READ, .site = old});
	assert_int_equal(unsynced_check(&unsynced, &servers), 0);
	unsynced_note_request(&unsynced, &(struct request){.op = OP_TRUNCATE, .site = old});

	uint64_t began = clock_now() + 1;

	unsynced_clear(&unsynced, new, began);
	assert_int_equal(unsynced_next(&unsynced, began), old);
	assert_int_equal(unsynced_check(&unsynced, &servers), -EIO);
	unsynced_clear(&unsynced, old, began);
	assert_int_equal(unsynced_next(&unsynced, began), 0);
	assert_int_equal(unsynced_check(&unsynced, &servers), 0);
}

static void write_during_a_sync_is_left_to_the_next(void **state UNUSED)
{
	const uint64_t site = site_at(0, BOOT), began = clock_now();
	struct unsynced unsynced = {0};

	unsynced_note(&unsynced, site);
	unsynced_clear(&unsynced, site, began);
	assert_int_equal(unsynced_next(&unsynced, began), 0);
	assert_int_equal(unsynced_next(&unsynced, clock_now() + 1), site);
}

static void unsynced_writes_at_too_many_servers_count_as_lost(void **state UNUSED)
{
	struct unsynced unsynced = {0};

	have_servers(3 * UNSYNCED_SITES + 1);
	for (unsigned server = 0; server < servers.count; server++) {
		assert_int_equal(unsynced_check(&unsynced, &servers), 0);
		unsynced_note(&unsynced, site_at(server, BOOT));
		if (server < 2 * UNSYNCED_SITES)
			unsynced_clear(&unsynced, site_at(server, BOOT), clock_now() + 1);
	}
	assert_int_equal(unsynced_check(&unsynced, &servers), -EIO);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(pulse_is_read_exactly_or_refused),
		cmocka_unit_test(every_server_is_a_choice_once),
		cmocka_unit_test(draining_server_is_the_last_resort),
		cmocka_unit_test(only_a_sync_at_the_same_server_makes_writes_safe),
		cmocka_unit_test(write_during_a_sync_is_left_to_the_next),
		cmocka_unit_test(unsynced_writes_at_too_many_servers_count_as_lost),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

/* How the chair divides a limit and judges health, on a clock of the test's own. */
#include "lwfs/health.h"
#include "lwfs/server/sharing/chair.h"
#include "tests/unit/unit.h"

#define SERVERS 4
#define LIMIT UINT64_C(1000)
#define WHOLE (LIMIT * CLAIM_SCALE)
#define ROUND (500 * NS_PER_MS)

static struct report report;
static struct verdict verdict;

struct meeting {
	struct chair *chair;
	uint64_t now;
	struct vitals vitals[SERVERS];
};

static int convene(void **state)
{
	struct meeting *meeting = *state = calloc(1, sizeof(*meeting));

	meeting->chair = chair_create();
	meeting->now = 1000 * NS_PER_SECOND;
	return 0;
}

static int adjourn(void **state)
{
	chair_destroy(((struct meeting *)*state)->chair);
	free(*state);
	return 0;
}

/* The report and the verdict cross the wire. */
static void hear(struct meeting *meeting)
{
	static uint8_t bytes[IO_MAX];
	static struct report heard;
	static struct verdict given;
	struct wire out = wire_over(bytes, sizeof(bytes)), in;

	code_report((struct codec){&out, false}, &report);
	in = wire_over(bytes, wire_used(&out));
	code_report((struct codec){&in, true}, &heard);
	assert_true(wire_finished(&in));
	chair_hear(meeting->chair, &heard, meeting->now, &given);
	out = wire_over(bytes, sizeof(bytes));
	code_verdict((struct codec){&out, false}, &given);
	in = wire_over(bytes, wire_used(&out));
	code_verdict((struct codec){&in, true}, &verdict);
	assert_true(wire_finished(&in));
}

static uint64_t claim(struct meeting *meeting, uint32_t server, uint64_t wanted)
{
	report = (struct report){server % 2, server, .claim_count = 1,
				 .claims = {{7, LIMIT, wanted}}};
	hear(meeting);
	assert_int_equal(verdict.claim_count, 1);
	return verdict.claims[0].rate;
}

static void shares_add_up_to_the_limit_and_favour_the_modest(void **state)
{
	struct dice dice = dice_start();

	for (int round = 0; round < 100; round++) {
		uint64_t wanted[SERVERS], total = 0;

		for (uint32_t i = 0; i < SERVERS; i++) {
			wanted[i] = dice_throw(&dice, 4) ? dice_throw(&dice, WHOLE / 2) : CLAIM_ALL;
			claim(*state, i, wanted[i]);
		}
		for (uint32_t i = 0; i < SERVERS; i++) {
			uint64_t share = claim(*state, i, wanted[i]);

			assert_true(share + 1 >= min(wanted[i], WHOLE / SERVERS));
			total += share;
		}
		assert_in_range(total, WHOLE - SERVERS, WHOLE + WHOLE / 32);
	}
}

static void the_share_of_a_dead_server_goes_to_the_others(void **state)
{
	struct meeting *meeting = *state;

	claim(meeting, 1, CLAIM_ALL);
	assert_int_equal(claim(meeting, 0, CLAIM_ALL), WHOLE / 2);
	meeting->now += 3 * NS_PER_SECOND;
	assert_int_equal(claim(meeting, 0, CLAIM_ALL), WHOLE);
}

/* Each of the first `count` servers does writes that take so many µs, or none. Returns the flagged.
 */
static uint64_t work(struct meeting *meeting, int rounds, uint32_t count, const uint64_t *took)
{
	for (; rounds; rounds--, meeting->now += ROUND) {
		for (uint32_t i = 0; i < count; i++) {
			for (int n = 0; took[i] && n < 20; n++)
				vitals_note(&meeting->vitals[i], SIGN_SMALL_WRITE,
					    took[i] * NS_PER_US, meeting->now);
			report = (struct report){.index = i};
			vitals_read(&meeting->vitals[i], meeting->now, &report.checkup);
			hear(meeting);
		}
	}
	return verdict.ailing.words[0];
}

static void only_a_server_that_stays_much_slower_than_its_peers_is_slow(void **state)
{
	assert_int_equal(work(*state, 5, 4, (uint64_t[]){10, 10, 10, 900}), 0);
	assert_int_equal(work(*state, 5, 4, (uint64_t[]){9000, 9000, 9000, 30000}), 0);
	assert_int_equal(work(*state, 5, 4, (uint64_t[]){500, 500, 500, 500}), 0);
	assert_int_equal(work(*state, 2, 4, (uint64_t[]){500, 500, 500, 5000}), 0);
	assert_int_equal(work(*state, 3, 4, (uint64_t[]){500, 500, 500, 5000}), 1 << 3);
	assert_int_equal(verdict.ailments, AILMENT_SLOW);
	assert_int_equal(work(*state, 2, 4, (uint64_t[]){500, 500, 500, 500}), 0);
}

static void a_slow_server_that_is_left_alone_gets_another_chance(void **state)
{
	assert_int_equal(work(*state, 5, 2, (uint64_t[]){500, 5000}), 1 << 1);
	assert_int_equal(work(*state, 30, 2, (uint64_t[]){0, 0}), 1 << 1);
	assert_int_equal(work(*state, 12, 2, (uint64_t[]){0, 0}), 0);
}

static void silence_counts_unless_it_was_the_chairs_own(void **state)
{
	struct meeting *meeting = *state;
	const uint64_t idle[SERVERS] = {0};

	work(meeting, 2, 4, idle);
	meeting->now += 60 * NS_PER_SECOND;
	assert_int_equal(work(meeting, 2, 3, idle), 0);
	assert_int_equal(work(meeting, 10, 3, idle), 1 << 3);
	assert_int_equal(work(meeting, 1, 4, idle), 0);
}

int main(void)
{
#define IN_MEETING(test) cmocka_unit_test_setup_teardown(test, convene, adjourn)
	const struct CMUnitTest tests[] = {
		IN_MEETING(shares_add_up_to_the_limit_and_favour_the_modest),
		IN_MEETING(the_share_of_a_dead_server_goes_to_the_others),
		IN_MEETING(only_a_server_that_stays_much_slower_than_its_peers_is_slow),
		IN_MEETING(a_slow_server_that_is_left_alone_gets_another_chance),
		IN_MEETING(silence_counts_unless_it_was_the_chairs_own),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

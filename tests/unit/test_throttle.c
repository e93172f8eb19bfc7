/* Which requests a limit on operations lets pass. */
#include "lwfs/server/sharing/throttle.h"
#include "lwfs/upkeep.h"
#include "tests/unit/unit.h"

#define LIMITED_USER 1000
#define RATION 200000

static const struct request reopen = {.op = OP_OPEN, .flags = OPEN_READ | OPEN_AGAIN};
static const struct request token_test = {.op = OP_FSTAT, .flags = FSTAT_UPKEEP};

static int limit_one_user(void **state)
{
	struct rule rule = {.subject.uid = LIMITED_USER, .kind = RULE_OPS, .value = 1};

	return throttle_create(4, 1, (struct throttle **)state)
		       ?: throttle_obey(*state, &(struct rules){&rule, 1});
}

static int end(void **state)
{
	throttle_destroy(*state);
	return 0;
}

/* On a new connection: how many of `most` pass before one has to wait. */
static unsigned count_passing(struct throttle *throttle, uint32_t uid, const char *job,
			      struct request request, unsigned most)
{
	static const atomic_bool never;
	struct passage passage;
	unsigned count = 0;

	assert_int_equal(throttle_join(throttle, &passage, job, uid, &never), 0);
	for (; count < most && throttle_admit(throttle, &passage, &request); count++)
		throttle_settle(throttle, &passage);
	throttle_leave(throttle, &passage);
	return count;
}

static void upkeep_passes_a_limit_only_up_to_its_ration(void **state)
{
	const struct request plain = {.op = OP_FSTAT};

	assert_in_range(count_passing(*state, LIMITED_USER, "a", plain, RATION), 1, 100);
	assert_int_equal(count_passing(*state, LIMITED_USER, "a", reopen, RATION / 2), RATION / 2);
	assert_in_range(count_passing(*state, LIMITED_USER, "b", token_test, RATION), RATION / 2,
			RATION / 2 + 10000);
	assert_in_range(count_passing(*state, LIMITED_USER, "c", reopen, RATION), 0, 10000);
	assert_int_equal(count_passing(*state, LIMITED_USER + 1, "a", reopen, 2 * RATION),
			 2 * RATION);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(upkeep_passes_a_limit_only_up_to_its_ration,
						limit_one_user, end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

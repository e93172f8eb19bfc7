/* Where a job goes on a node, by what the servers offer. */
#include "lwfs/client/placing.h"
#include "lwfs/placement.h"
#include "tests/unit/unit.h"

#define COUNT 4

static struct host known[COUNT] = {{.name = "fwd1", .port = 1},
				   {.name = "fwd10.site", .port = 1},
				   {.name = "10.0.0.1", .port = 1},
				   {.name = "fwd1", .port = 2}};
static const struct hostlist hosts = {known, COUNT};
static struct servers servers = {.count = COUNT};

static unsigned place(struct placing *placing, unsigned home, bool is_settled, struct offer *offers)
{
	uint8_t bytes[256];
	struct wire wire = wire_over(bytes, sizeof(bytes));

	for (; offers && offers->host; offers++)
		code_offer((struct codec){&wire, false}, offers);
	placing_take(placing, wire_over(bytes, wire_used(&wire)), &servers, &hosts, home,
		     is_settled);
	return placing_pick(placing, &servers, home);
}

static unsigned given(const char *host, uint32_t port)
{
	return place(&(struct placing){0}, 3, false,
		     (struct offer[]){{host, port, OFFER_OWN}, {0}});
}

static void a_forwarder_is_known_with_or_without_its_domain(void **state UNUSED)
{
	assert_int_equal(given("FWD1.site", 1), 0);
	assert_int_equal(given("fwd10", 1), 1);
	assert_int_equal(given("10.0.0.1", 1), 2);
	assert_int_equal(given("10.0.0", 1), 3);
	assert_int_equal(given("fwd", 1), 3);
	assert_int_equal(given("fwd10", 2), 3);
}

static void nodes_spread_evenly_over_a_jobs_own_forwarders(void **state UNUSED)
{
	struct offer own[] = {
		{"fwd1", 1, OFFER_OWN}, {"fwd10", 1, OFFER_OWN}, {"fwd1", 2, OFFER_OWN}, {0}};
	unsigned nodes[COUNT] = {0};

	for (unsigned node = 0; node < 12; node++) {
		servers.spread = node / COUNT;
		nodes[place(&(struct placing){0}, node % COUNT, false, own)]++;
	}
	servers.spread = 0;
	assert_memory_equal(nodes, ((unsigned[]){4, 4, 0, 4}), sizeof(nodes));
}

static void only_a_job_with_nothing_open_leaves_an_ailing_forwarder(void **state UNUSED)
{
	struct offer all[] = {{"fwd1", 1, OFFER_AILING},
			      {"fwd10", 1, 0},
			      {"10.0.0.1", 1, 0},
			      {"fwd1", 2, 0},
			      {0}};
	struct placing placing = {0};

	assert_int_equal(place(&placing, 0, false, NULL), 0);
	assert_int_equal(place(&placing, 0, true, all), 0);
	assert_int_equal(place(&placing, 0, false, all), 1);
	assert_int_equal(place(&placing, 0, true, NULL), 1);
	assert_int_equal(place(&placing, 0, false, NULL), 0);
}

static void any_answer_leaves_a_server_to_use(void **state UNUSED)
{
	struct dice dice = dice_start();
	struct placing placing = {0};

	for (int round = 0; round < 2000; round++) {
		uint8_t bytes[128];
		struct wire wire = wire_over(bytes, sizeof(bytes));
		unsigned home = dice_throw(&dice, COUNT);

		for (unsigned count = dice_throw(&dice, 5); count; count--)
			code_offer((struct codec){&wire, false},
				   &(struct offer){dice_pick(&dice, known).name, 1,
						   dice_throw(&dice, 4)});
		bytes[dice_throw(&dice, sizeof(bytes))] = (uint8_t)dice_throw(&dice, 256);
		placing_take(&placing, wire_over(bytes, wire_used(&wire)), &servers, &hosts, home,
			     round % 2);
		assert_in_range(placing_pick(&placing, &servers, home), 0, COUNT - 1);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_forwarder_is_known_with_or_without_its_domain),
		cmocka_unit_test(nodes_spread_evenly_over_a_jobs_own_forwarders),
		cmocka_unit_test(only_a_job_with_nothing_open_leaves_an_ailing_forwarder),
		cmocka_unit_test(any_answer_leaves_a_server_to_use),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

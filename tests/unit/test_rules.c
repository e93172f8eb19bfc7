/* Lists of rules survive the wire, and merge alike in any order. */
#include <errno.h>

#include "lwfs/rules.h"
#include "tests/unit/unit.h"

#define ROUNDS 300

static uint8_t bytes[IO_MAX];

static void add(struct rules *rules, struct rule rule)
{
	assert_int_equal(rules_absorb(rules, &(struct rules){&rule, 1}), 0);
}

/* There are few subjects and few times, so that rules meet. */
static struct rules some_rules(struct dice *dice)
{
	static const char *const jobs[] = {"", "", "1", "10", "a\n\xff"};
	struct rules rules = {0};

	for (unsigned count = dice_throw(dice, 12); count; count--) {
		struct rule rule = {subject_of_job(dice_pick(dice, jobs)),
				    .made = dice_throw(dice, 3)};

		rule.subject.uid = rule.subject.job[0] ? 0 : dice_throw(dice, 2);
		rule.kind = dice_throw(dice, rule.subject.job[0] ? RULE_KINDS : RULE_FORWARDERS);
		rule.value = dice_throw(dice, 3) * (rule.kind == RULE_BANDWIDTH ? MIB : 1);
		while (rule.kind == RULE_FORWARDERS &&
		       server_set_count(&rule.forwarders) < rule.value)
			server_set_add(&rule.forwarders, dice_throw(dice, SERVER_SET_MAX));
		add(&rules, rule);
	}
	return rules;
}

static size_t put(const struct rules *rules)
{
	struct wire wire = wire_over(bytes, sizeof(bytes));

	rules_put(&wire, rules);
	assert_false(wire.failed);
	return wire_used(&wire);
}

static void rules_come_back_whole_and_damage_is_refused(void **state UNUSED)
{
	struct dice dice = dice_start();

	for (int round = 0; round < ROUNDS; round++) {
		AUTO_RULES struct rules sent = some_rules(&dice), got = {0}, spoilt = {0};
		size_t size = put(&sent);
		struct wire wire = wire_over(bytes, size);

		assert_int_equal(rules_get(&wire, &got), 0);
		assert_int_equal(got.count, sent.count);
		if (sent.count)
			assert_memory_equal(got.list, sent.list, sent.count * sizeof(struct rule));
		wire = wire_over(bytes, dice_throw(&dice, (unsigned)size));
		assert_int_not_equal(rules_get(&wire, &spoilt), 0);
		bytes[dice_throw(&dice, (unsigned)size)] ^= (uint8_t)(1 + dice_throw(&dice, 255));
		wire = wire_over(bytes, size);
		assert_int_not_equal(rules_get(&wire, &spoilt), 0);
	}
}

static void the_order_of_merging_does_not_matter(void **state UNUSED)
{
	struct dice dice = dice_start();

	for (int round = 0; round < ROUNDS; round++) {
		AUTO_RULES struct rules a = some_rules(&dice), b = some_rules(&dice);
		AUTO_RULES struct rules c = some_rules(&dice), one = {0}, other = {0};

		assert_int_equal(rules_merge(&a, &b, &one) ?: rules_absorb(&one, &c), 0);
		assert_int_equal(rules_merge(&c, &b, &other) ?: rules_absorb(&other, &a), 0);
		assert_int_equal(rules_absorb(&other, &b), 0);
		assert_int_equal(rules_digest(&one), rules_digest(&other));
	}
}

static void a_value_out_of_range_is_refused(void **state UNUSED)
{
	const struct rule wrong[] = {
		{.kind = RULE_BANDWIDTH, .value = BANDWIDTH_LEAST - 1},
		{.kind = RULE_BANDWIDTH, .value = BANDWIDTH_MOST + 1},
		{.kind = RULE_OPS, .value = OPS_MOST + 1},
		{.kind = RULE_WEIGHT, .value = WEIGHT_MOST + 1},
		{.kind = RULE_KINDS},
		{.subject = {"job", 5}},
		{.kind = RULE_FORWARDERS, .value = 1, .forwarders = {{1}}},
		{.subject = {.job = "job"}, .kind = RULE_FORWARDERS, .value = 1},
	};

	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++) {
		struct wire wire =
			wire_over(bytes, put(&(struct rules){(struct rule *)&wrong[i], 1}));

		assert_int_equal(rules_get(&wire, &(struct rules){0}), -EPROTO);
	}
}

static void the_oldest_cleared_rules_make_room(void **state UNUSED)
{
	AUTO_RULES struct rules rules = {calloc(RULES_MAX, sizeof(struct rule)), RULES_MAX};

	for (uint32_t i = 0; i < RULES_MAX; i++)
		rules.list[i] = (struct rule){{.uid = i}, RULE_OPS, .made = i, .value = i < 2};
	add(&rules, (struct rule){{.job = "new"}, RULE_OPS, .made = RULES_MAX, .value = 1});
	assert_int_equal(rules.count, RULES_MAX);
	assert_int_equal(rules_in_force(&rules), 3);
	assert_int_equal(rules.list[2].subject.uid, 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rules_come_back_whole_and_damage_is_refused),
		cmocka_unit_test(the_order_of_merging_does_not_matter),
		cmocka_unit_test(a_value_out_of_range_is_refused),
		cmocka_unit_test(the_oldest_cleared_rules_make_room),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

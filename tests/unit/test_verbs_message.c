/* Frames put together from the verbs transport's messages, sound and damaged. */
#include "core/verbs/message.h"
#include "tests/unit/unit.h"

static struct assembly assembly;
static char noise[2 * FRAME_BODY_MAX], sent[HEAD_SIZE + sizeof(noise)], taken[sizeof(noise)];

/* Returns its size in `sent`. */
static size_t spell(const struct head *head)
{
	struct wire wire = wire_over(sent, sizeof(sent));

	head_put(&wire, head);
	wire_put(&wire, noise, head->frame.body_length);
	if (head->route == ROUTE_MESSAGES || head->route == ROUTE_ROOM)
		wire_put(&wire, noise + FRAME_BODY_MAX, head->frame.bulk_length);
	assert_false(wire.failed);
	return wire_used(&wire);
}

static struct head any_head(struct dice *dice)
{
	struct head head = {.route = dice_throw(dice, ROUTE_PLACED + 1)};

	head.frame.id = dice_number(dice, 64);
	head.frame.body_length = (uint32_t)dice_number(dice, 15);
	head.frame.bulk_length = (uint32_t)dice_number(dice, 15) + 1;
	head.region = (struct region){dice_number(dice, 64), 7, head.frame.bulk_length};
	return head;
}

static void frames_come_out_the_same_however_they_are_cut(void **state UNUSED)
{
	struct dice dice = dice_start();

	dice_fill(&dice, noise, sizeof(noise));
	for (int round = 0; round < 500; round++) {
		struct head head = any_head(&dice);
		size_t size = spell(&head), done = 0;
		int error = -EAGAIN;

		for (size_t at = 0, part; at < size; at += part) {
			part = min(size - at,
				   (at ? 1 : HEAD_SIZE) + (size_t)dice_number(&dice, 13));

			struct wire content = wire_over(sent + at, part);

			error = error == -EAGAIN ? assembly_take_frame(&assembly, &content) : error;
			if (!error)
				done += (size_t)assembly_take_bulk(
					&assembly, &content, taken + done, assembly.bulk_left);
			assert_true(wire_finished(&content));
		}
		assert_int_equal(error, 0);
		assert_true(assembly.head.frame.id == head.frame.id &&
			    assembly.head.route == head.route);
		assert_memory_equal(&assembly.head.region, &head.region, sizeof(head.region));
		assert_true(memcmp(assembly.head.frame.body, noise, head.frame.body_length) == 0);
		assert_int_equal(done, size - HEAD_SIZE - head.frame.body_length);
		assert_true(memcmp(taken, noise + FRAME_BODY_MAX, done) == 0);
	}
}

static int take(const void *message, size_t size)
{
	struct wire content = wire_over(message, size);

	assembly.is_partial = false;
	assembly.bulk_left = 0;
	return assembly_take_frame(&assembly, &content);
}

static void damaged_head_is_refused_or_keeps_to_the_limits(void **state UNUSED)
{
	struct dice dice = dice_start();
	const struct head *got = &assembly.head;
	unsigned refused = 0;

	for (int round = 0; round < 5000; round++) {
		struct head head = any_head(&dice);
		uint32_t size = (uint32_t)min(spell(&head), (size_t)HEAD_SIZE + 20);
		AUTO_FREE uint8_t *damaged = dice_damage(&dice, sent, &size);
		int error = take(damaged, size);

		refused += error == -EPROTO || error == -EMSGSIZE;
		if (!error)
			assert_true(got->frame.body_length <= size - HEAD_SIZE &&
				    got->frame.bulk_length <= FRAME_BULK_MAX &&
				    got->region.length <= FRAME_BULK_MAX);
	}
	assert_true(refused > 0);
}

static void head_that_contradicts_itself_is_refused(void **state UNUSED)
{
	const struct head heads[] = {
		{.frame.bulk_length = 2, .route = ROUTE_FETCH, .region.length = 1},
		{.route = ROUTE_FETCH},
		{.route = ROUTE_PLACED},
		{.route = ROUTE_PLACED + 1},
		{.route = ROUTE_ROOM, .region.length = FRAME_BULK_MAX + 1},
	};

	for (size_t i = 0; i < ARRAY_SIZE(heads); i++)
		assert_int_equal(take(sent, spell(&heads[i])), -EPROTO);
	assert_int_equal(take(sent, spell(&(struct head){0}) + 1), -EPROTO);
	assert_int_equal(take(sent, HEAD_SIZE - 1), -EPROTO);
}

static void terms_of_another_version_are_refused(void **state UNUSED)
{
	uint8_t padded[56] = {0};

	assert_int_equal(terms_get(NULL, 0), -EPROTO);
	terms_put(padded, 16);
	assert_memory_equal(padded, "SPIV\1\0\x10\0", TERMS_SIZE);
	assert_int_equal(terms_get(padded, sizeof(padded)), 16);
	assert_int_equal(terms_get(padded, TERMS_SIZE - 1), -EPROTO);
	padded[4]++;
	assert_int_equal(terms_get(padded, sizeof(padded)), -EPROTO);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(frames_come_out_the_same_however_they_are_cut),
		cmocka_unit_test(damaged_head_is_refused_or_keeps_to_the_limits),
		cmocka_unit_test(head_that_contradicts_itself_is_refused),
		cmocka_unit_test(terms_of_another_version_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

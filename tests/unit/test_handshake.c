/* HELLO, LOGIN and STATUS on the wire. */
#include <errno.h>

#include "lwfs/handshake.h"
#include "tests/unit/unit.h"

#define ROUNDS 10000

static struct frame hello_frame(const struct hello *hello, uint8_t body[128])
{
	struct wire wire = wire_over(body, 128);

	hello_put(&wire, hello);
	return (struct frame){
		.type = OP_HELLO, .body = body, .body_length = (uint32_t)wire_used(&wire)};
}

static void hello_is_read_exactly_or_refused(void **state UNUSED)
{
	struct dice dice = dice_start();

	for (int round = 0; round < ROUNDS; round++) {
		struct hello hello;
		uint8_t body[128];

		dice_fill(&dice, &hello, sizeof(hello));
		hello.version = PROTOCOL_VERSION;

		struct frame frame = hello_frame(&hello, body);
		uint32_t whole = frame.body_length;
		AUTO_FREE uint8_t *damaged = dice_damage(&dice, body, &frame.body_length);
		bool is_good = frame.body_length == whole && memcmp(damaged, body, 8) == 0;

		frame.body = damaged;
		assert_int_equal(hello_get(&frame, &hello) == 0, is_good);
		if (is_good)
			assert_memory_equal(hello_frame(&hello, body).body, damaged, whole);
	}
}

static void hello_of_another_version_needs_only_its_first_eight_bytes(void **state UNUSED)
{
	struct frame frame = {.type = OP_HELLO, .body = "SPIL\7\0\0\0", .body_length = 8};
	struct hello hello;

	assert_int_equal(hello_get(&frame, &hello), -EPROTONOSUPPORT);
	assert_int_equal(hello.version, 7);
	frame.body = "HTTP\7\0\0\0";
	assert_int_equal(hello_get(&frame, &hello), -EPROTO);
}

static int read_back(const struct login *sent)
{
	uint8_t body[KIB];
	struct wire wire = wire_over(body, sizeof(body));
	struct login login;

	login_put(&wire, sent);
	wire = wire_over(body, wire_used(&wire));
	return login_get(&wire, &login);
}

static void login_keeps_to_the_servers_limits(void **state UNUSED)
{
	char job[JOB_NAME_SIZE + 1] = "";

	memset(job, 'j', JOB_NAME_SIZE);

	const struct login logins[] = {
		{.channel = SESSION_CHANNELS_MAX - 1, .job = job + 1, .export = ""},
		{.channel = SESSION_CHANNELS_MAX, .job = "", .export = ""},
		{.job = job, .export = ""},
		{.job = ""},
		{.export = ""},
	};

	for (size_t i = 0; i < ARRAY_SIZE(logins); i++)
		assert_int_equal(read_back(&logins[i]), i ? -EPROTO : 0);
}

static void login_is_read_exactly_or_refused(void **state UNUSED)
{
	struct dice dice = dice_start();
	unsigned taken = 0;

	for (int round = 0; round < ROUNDS; round++) {
		uint8_t claim[32], body[128];
		struct wire wire = wire_over(body, sizeof(body));
		struct login login;

		dice_fill(&dice, claim, sizeof(claim));
		dice_fill(&dice, &login, sizeof(login));
		login.channel %= SESSION_CHANNELS_MAX;
		login.job = "job";
		login.export = "/data";
		login.claim = claim;
		login.claim_size %= sizeof(claim);
		login_put(&wire, &login);

		uint32_t size = (uint32_t)wire_used(&wire);
		AUTO_FREE uint8_t *damaged = dice_damage(&dice, body, &size);

		wire = wire_over(damaged, size);
		if (login_get(&wire, &login))
			continue;
		taken++;
		wire = wire_over(body, wire_used(&wire));
		login_put(&wire, &login);
		assert_true(wire_finished(&wire));
		assert_memory_equal(body, damaged, wire_used(&wire));
	}
	assert_in_range(taken, ROUNDS / 10, ROUNDS * 9 / 10);
}

static void status_may_grow_but_not_shrink(void **state UNUSED)
{
	const struct server_status sent = {1, 2, 3, 4, 5, 6, 7, 8, {0}};
	const size_t size = offsetof(struct server_status, transport);
	struct server_status status;
	uint8_t body[sizeof(sent) + 8] = {0};
	struct wire wire = wire_over(body, sizeof(body));

	status_put(&wire, &sent);
	wire = wire_over(body, sizeof(body));
	assert_int_equal(status_get(&wire, &status), 0);
	assert_memory_equal(&status, &sent, size);
	wire = wire_over(body, size - 1);
	assert_int_equal(status_get(&wire, &status), -EPROTO);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(hello_is_read_exactly_or_refused),
		cmocka_unit_test(hello_of_another_version_needs_only_its_first_eight_bytes),
		cmocka_unit_test(login_keeps_to_the_servers_limits),
		cmocka_unit_test(login_is_read_exactly_or_refused),
		cmocka_unit_test(status_may_grow_but_not_shrink),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

/* All that a server reads before it knows who is speaking: HELLO, LOGIN and a ticket's claim. */
#include <errno.h>

#include "lwfs/handshake.h"
#include "lwfs/pulse.h"
#include "tests/fuzz/frame.h"
#include "tests/fuzz/fuzz.h"

static uint8_t copy[FRAME_BODY_MAX];

static void check_hello(const struct frame *frame)
{
	struct wire out = wire_over(copy, frame->body_length);
	struct hello hello;
	int error = hello_get(frame, &hello);

	REQUIRE(error == -EPROTO || (hello.version == PROTOCOL_VERSION) == !error);
	if (error)
		return;
	hello_put(&out, &hello);
	REQUIRE(wire_finished(&out) && memcmp(copy, frame->body, frame->body_length) == 0);
}

static void check_pulse(const struct frame *frame)
{
	struct wire out = wire_over(copy, frame->body_length);
	struct pulse pulse;
	struct echo echo;

	if (pulse_get(frame, &pulse) == 0)
		pulse_put(&out, &pulse);
	else if (echo_get(frame, &echo) == 0)
		echo_put(&out, &echo);
	else
		return;
	REQUIRE(wire_finished(&out) && memcmp(copy, frame->body, frame->body_length) == 0);
}

static void check_claim(const void *claim, size_t size)
{
	static const struct key cluster_key = {{1}};
	struct credential credential;
	struct key secret;

	if (ticket_read(&cluster_key, claim, size, 0, &credential, &secret) == -EPROTO)
		return;
	REQUIRE(credential.uid != (uid_t)-1 && credential.gid != (gid_t)-1);
	REQUIRE(size == 24 + 4 * (size_t)credential.group_count);
	REQUIRE(size <= TICKET_CLAIM_MAX);
}

static void check_login(const struct frame *frame)
{
	struct wire in = wire_over(frame->body, frame->body_length);
	struct login login;

	if (login_get(&in, &login))
		return;
	REQUIRE(login.channel < SESSION_CHANNELS_MAX && strlen(login.job) < JOB_NAME_SIZE);

	struct wire out = wire_over(copy, wire_used(&in));

	login_put(&out, &login);
	REQUIRE(wire_finished(&out) && memcmp(copy, frame->body, wire_used(&out)) == 0);
	check_claim(login.claim, login.claim_size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct frame frame;

	if (!frame_of_input(data, size, &frame))
		return 0;
	check_hello(&frame);
	check_pulse(&frame);
	check_login(&frame);
	check_claim(frame.body, frame.body_length);
	return 0;
}

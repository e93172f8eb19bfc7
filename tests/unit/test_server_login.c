/* Who is let in. These tests take the steps of the handshake one by one. */
#include "core/stream.h"
#include "lwfs/client/dial.h"
#include "tests/unit/rig.h"

struct visit {
	struct link *link;
	struct waiter waiter;
	struct hello hello;
	struct login login;
	struct ticket ticket;
	uint64_t incarnation;
	char scratch[FRAME_BODY_MAX];
};

static void leave(struct visit *visit)
{
	visit->link->ops->close(visit->link);
}

/* Connects, with all that a good login needs. */
static void arrive(struct rig *rig, struct visit *visit)
{
	*visit = (struct visit){
		.waiter = waiter_for(RIG_PATIENCE),
		.login = {.job = "job", .export = rig->settings.export},
	};
	ticket_issue(&rig->settings.key, &rig->me->credential, time(NULL), &visit->ticket);
	assert_int_equal(dial(&rig->client_settings.address, false, &visit->waiter, &visit->link,
			      &visit->hello),
			 0);
}

#define VISIT(name)                                                                                \
	__attribute__((cleanup(leave))) struct visit name;                                         \
	arrive(RIG, &(name))

static int enter(struct visit *visit)
{
	return log_in(visit->link, &visit->hello, visit->login, &visit->ticket, visit->scratch,
		      &visit->waiter, &visit->incarnation);
}

static void assert_hung_up(struct visit *visit)
{
	struct frame frame;

	assert_int_equal(visit->link->ops->receive(visit->link, &frame, &visit->waiter),
			 -ECONNRESET);
}

static void ticket_under_another_key_is_refused(void **state)
{
	VISIT(visit);

	ticket_issue(&(struct key){{1}}, &ME->credential, time(NULL), &visit.ticket);
	assert_int_equal(enter(&visit), -EKEYREJECTED);
	assert_hung_up(&visit);
	rig_await(RIG, 0, 0);
}

static void claim_to_be_someone_else_is_refused(void **state)
{
	struct ticket other;
	VISIT(visit);

	ticket_issue(&RIG->settings.key, &(struct credential){.uid = 1001}, time(NULL), &other);
	visit.ticket.secret = other.secret;
	assert_int_equal(enter(&visit), -EKEYREJECTED);
	assert_hung_up(&visit);
}

static void expired_ticket_is_refused(void **state)
{
	VISIT(visit);

	ticket_issue(&RIG->settings.key, &ME->credential, time(NULL) - TICKET_LIFETIME - 1,
		     &visit.ticket);
	assert_int_equal(enter(&visit), -EKEYEXPIRED);
	assert_hung_up(&visit);
}

static void recorded_login_is_no_good_on_another_connection(void **state)
{
	VISIT(first);
	VISIT(second);
	struct login sent;
	struct wire wire = wire_over(first.scratch, sizeof(first.scratch));

	assert_int_equal(enter(&first), 0);
	assert_int_equal(login_get(&wire, &sent), 0);

	struct frame replay = {
		.type = OP_LOGIN,
		.body = first.scratch,
		.body_length = (uint32_t)wire_used(&wire) + PROOF_SIZE,
	};

	assert_int_equal(converse(second.link, &replay, &second.waiter), -EKEYREJECTED);
}

static void wrong_export_is_answered_with_the_right_one(void **state)
{
	VISIT(visit);

	visit.login.export = "/data/";
	assert_int_equal(enter(&visit), -ENOENT);
	assert_string_equal(visit.scratch, "/data");
}

static void session_is_closed_to_another_credential(void **state)
{
	VISIT(owner);
	VISIT(intruder);

	assert_int_equal(enter(&owner), 0);
	ME->credential.gid++;
	ticket_issue(&RIG->settings.key, &ME->credential, time(NULL), &intruder.ticket);
	assert_int_equal(enter(&intruder), -EPERM);
	assert_true(owner.link->ops->is_quiet(owner.link));
}

static void new_connection_takes_over_its_channel_and_no_other(void **state)
{
	VISIT(old);
	VISIT(beside);
	VISIT(new);

	beside.login.channel = 1;
	assert_int_equal(enter(&old) || enter(&beside) || enter(&new), 0);
	assert_hung_up(&old);
	assert_true(beside.link->ops->is_quiet(beside.link));
	assert_int_equal(new.incarnation, old.incarnation);
	assert_int_not_equal(beside.incarnation, old.incarnation);
}

static void request_before_login_is_not_run(void **state)
{
	struct request make = {.op = OP_MAKE, .file = ROOT, .name = "d", .attr.mode = S_IFDIR};
	struct frame frame;
	VISIT(visit);

	assert_int_equal(request_encode(&make, visit.scratch, sizeof(visit.scratch), &frame), 0);
	assert_int_equal(converse(visit.link, &frame, &visit.waiter), -ECONNRESET);
	assert_false(exists(EXPORT "/d"));
}

static void name_that_leads_up_costs_the_connection(void **state)
{
	struct request request = {.op = OP_UNLINK, .file = ROOT, .name = "__/secret"};
	struct frame frame;
	VISIT(visit);

	assert_int_equal(enter(&visit), 0);
	assert_int_equal(request_encode(&request, visit.scratch, sizeof(visit.scratch), &frame), 0);
	memset(memchr(visit.scratch, '_', frame.body_length), '.', 2);
	assert_int_equal(converse(visit.link, &frame, &visit.waiter), -ECONNRESET);
	assert_int_equal(RIG->runs[OP_UNLINK], 0);
}

static void local_user_gets_a_ticket_for_who_they_are(void **state)
{
	struct frame frame = {.type = OP_TICKET};
	VISIT(visit);

	assert_int_equal(converse(visit.link, &frame, &visit.waiter), 0);

	struct wire wire = wire_over(frame.body, frame.body_length);
	struct credential named;
	struct key secret;

	wire_get(&wire, &visit.ticket.secret, KEY_SIZE);
	visit.ticket.claim_size = (uint32_t)wire_left(&wire);
	wire_get(&wire, visit.ticket.claim, visit.ticket.claim_size);
	assert_int_equal(ticket_read(&RIG->settings.key, visit.ticket.claim,
				     visit.ticket.claim_size, time(NULL), &named, &secret),
			 0);
	assert_true(credential_equal(&named, &ME->credential));
	assert_int_equal(enter(&visit), 0);
}

static void server_that_cannot_prove_the_key_is_refused(void **state)
{
	const uint8_t answer[sizeof(uint64_t) + PROOF_SIZE] = {1};
	const struct frame welcome = {
		.type = OP_LOGIN, .body = answer, .body_length = sizeof(answer)};
	struct link *impostor;
	int pair[2];
	VISIT(visit);

	leave(&visit);
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
	assert_int_equal(stream_link_new(pair[0], 0, &visit.link), 0);
	assert_int_equal(stream_link_new(pair[1], 0, &impostor), 0);
	assert_int_equal(impostor->ops->send(impostor, &welcome, 1, NULL), 0);
	assert_int_equal(enter(&visit), -EKEYREJECTED);
	impostor->ops->close(impostor);
}

static void server_that_stops_says_goodbye(void **state)
{
	struct frame frame;
	VISIT(visit);

	assert_int_equal(enter(&visit), 0);
	rig_restart(RIG);
	assert_int_equal(visit.link->ops->receive(visit.link, &frame, &visit.waiter), 0);
	assert_int_equal(frame.type, OP_GOODBYE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(ticket_under_another_key_is_refused),
		rig_test(claim_to_be_someone_else_is_refused),
		rig_test(expired_ticket_is_refused),
		rig_test(recorded_login_is_no_good_on_another_connection),
		rig_test(wrong_export_is_answered_with_the_right_one),
		rig_test(session_is_closed_to_another_credential),
		rig_test(new_connection_takes_over_its_channel_and_no_other),
		rig_test(request_before_login_is_not_run),
		rig_test(name_that_leads_up_costs_the_connection),
		rig_test(local_user_gets_a_ticket_for_who_they_are),
		rig_test(server_that_cannot_prove_the_key_is_refused),
		rig_test(server_that_stops_says_goodbye),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

/* What outlives a connection: the last reply, tokens, and the order of staged writes. */
#include "core/setup/usage.h"
#include "tests/unit/rig.h"

static void retried_append_runs_once(void **state)
{
	uint64_t token = user_create(ME, "f");

	RIG->loses_reply = ME;
	must(ME, OP_APPEND, .token = token, TEXT("line\n"));
	assert_int_equal(ME->reply.offset, 5);
	assert_holds(EXPORT "/f", "line\n");
	must(ME, OP_APPEND, .token = token, TEXT("line\n"));
	assert_holds(EXPORT "/f", "line\nline\n");
}

static void write_from_before_a_fence_is_refused(void **state)
{
	uint64_t token = user_create(ME, "f");

	must(ME, OP_WRITE, .token = token, .epoch = 5, TEXT("a"));
	must(ME, OP_FENCE, .token = token, .epoch = 6);
	must(ME, OP_FENCE, .token = token, .epoch = 1);
	refused(ECANCELED, ME, OP_WRITE, .token = token, .epoch = 5, TEXT("late"));
	refused(ECANCELED, ME, OP_APPEND, .token = token, .epoch = 5, TEXT("late"));
	must(ME, OP_APPEND, .token = token, .epoch = 6, TEXT("b"));
	must(ME, OP_APPEND, .token = token, TEXT("c"));
	assert_holds(EXPORT "/f", "abc");
}

static void retried_exclusive_create_gets_the_first_token(void **state)
{
	RIG->loses_reply = ME;
	must(ME, OP_CREATE, .flags = OPEN_WRITE | OPEN_EXCLUSIVE, .file = ROOT, .name = "f");
	must(ME, OP_FSTAT, .token = ME->reply.token);
	assert_int_equal(RIG->runs[OP_CREATE], 1);
	assert_int_equal(rig_await(RIG, 1, 1).open_files, 1);
}

static void retried_rename_runs_once(void **state)
{
	write_file(EXPORT "/a", "A");
	write_file(EXPORT "/b", "B");
	RIG->loses_reply = ME;
	must(ME, OP_RENAME, .flags = RENAME_EXCHANGE, .file = ROOT, .name = "a", .other_file = ROOT,
	     .other_name = "b");
	assert_holds(EXPORT "/a", "B");
}

static void retried_read_runs_again_for_its_data(void **state)
{
	write_file(EXPORT "/f", "data");

	uint64_t token = user_create(ME, "f");

	RIG->loses_reply = ME;
	must(ME, OP_READ, .token = token, .length = 9);
	assert_string_equal(ME->data, "data");
	assert_int_equal(RIG->runs[OP_READ], 2);
}

static void request_of_unknown_fate_gives_eio(void **state)
{
	must(ME, OP_GETATTR, .file = ROOT);
	RIG->loses_reply = ME;
	RIG->restart_at_login = true;
	refused(EIO, ME, OP_MAKE, .file = ROOT, .name = "d", .attr.mode = S_IFDIR | 0755);
	assert_int_equal(RIG->runs[OP_MAKE], 1);

	RIG->loses_reply = ME;
	RIG->restart_at_login = true;
	must(ME, OP_GETATTR, .file = at("d"));
}

static void restart_between_requests_costs_only_the_tokens(void **state)
{
	uint64_t token = user_create(ME, "f");

	rig_restart(RIG);
	must(ME, OP_UNLINK, .file = ROOT, .name = "f");
	refused(ENOTOKEN, ME, OP_FSTAT, .token = token);
}

static void patient_client_waits_for_a_socket_that_is_gone(void **state)
{
	struct request request = {.op = OP_GETATTR, .file = ROOT};
	struct waiter waiter = waiter_for(30 * NS_PER_MS);

	address_of_path("gone", &RIG->client_settings.address);
	assert_int_equal(client_call(&ME->client, &request, &ME->reply, &waiter), -ETIMEDOUT);
	RIG->client_settings.patient = false;
	assert_int_equal(user_ask(ME, &request), -ENOTCONN);
}

/* The server would hang up, and the client would send it again, for ever. */
static void request_that_the_server_would_not_take_is_never_sent(void **state)
{
	refused(EINVAL, ME, OP_READ, .length = IO_MAX + 1);
	refused(EINVAL, ME, OP_LOOKUP, .file = ROOT, .name = "..");
	assert_int_equal(rig_await(RIG, 1, 1).requests, 0);
}

static void errno_that_no_reply_can_carry_becomes_eio(void **state)
{
	RIG->forced_error = -524; /* ENOTSUPP, which network file systems let out of the kernel */
	refused(EIO, ME, OP_GETATTR, .file = ROOT);
}

static void token_serves_another_session_until_it_is_closed(void **state)
{
	struct user *other = rig_add_user(RIG);
	uint64_t token = user_create(ME, "f");

	must(other, OP_WRITE, .token = token, TEXT("other"));
	assert_holds(EXPORT "/f", "other");
	must(other, OP_CLOSE, .token = token);
	refused(ENOTOKEN, ME, OP_READ, .token = token, .length = 1);
	refused(ENOTOKEN, ME, OP_COPY, .token = user_create(ME, "g"), .other_token = token);
}

/* A write clears the set-user-id bit, unless root makes it. */
static void token_runs_as_its_opener(void **state)
{
	struct user *alice = rig_add_stranger(RIG, 1001);
	uint64_t token = user_create(alice, "f");

	assert_int_equal(chmod(EXPORT "/f", 04755), 0);
	must(ME, OP_WRITE, .token = token, TEXT("x"));
	assert_int_equal(status_of(EXPORT "/f").st_mode, S_IFREG | 0755);
}

static void end_leases_at_once(struct rig *rig)
{
	rig->settings.lease = 0;
	server_reconfigure(rig->server, &rig->settings);
}

static void files_and_locks_outlive_their_connection_by_the_lease(void **state)
{
	struct user *other = rig_add_user(RIG);
	uint64_t theirs = user_create(other, "f");
	uint64_t mine = user_create(ME, "f");

	must(other, OP_FLOCK, .token = theirs, .lock.type = LOCK_TYPE_EXCLUSIVE);
	channel_drop(other->client.channels[0]);
	rig_await(RIG, 2, 1);
	assert_int_equal(rig_await(RIG, 2, 1).open_files, 2);
	refused(EAGAIN, ME, OP_FLOCK, .token = mine, .lock.type = LOCK_TYPE_EXCLUSIVE);

	end_leases_at_once(RIG);
	assert_int_equal(rig_await(RIG, 1, 1).open_files, 1);
	must(ME, OP_FLOCK, .token = mine, .lock.type = LOCK_TYPE_EXCLUSIVE);
	refused(ENOTOKEN, other, OP_FSTAT, .token = theirs);
}

static void user_at_the_limit_is_served_by_any_idle_connection(void **state)
{
	struct waiter waiter = waiter_for(RIG_PATIENCE);
	struct channel *first, *second;

	assert_int_equal(channel_take(&ME->client, &first, &waiter), 0);
	assert_int_equal(channel_take(&ME->client, &second, &waiter), 0);
	server_limit(RIG->server, &(struct limit_settings){.connections_per_user = 1});
	channel_drop(first);
	channel_give(first);
	refused(EUSERS, ME, OP_GETATTR, .file = ROOT);

	channel_give(second);
	uint64_t token = user_create(ME, "f");

	must(ME, OP_APPEND, .token = token, TEXT("a"));
	must(ME, OP_APPEND, .token = token, TEXT("b"));
	assert_holds(EXPORT "/f", "ab");
	assert_int_equal(channel_take(&ME->client, &first, &waiter), 0);
	assert_ptr_equal(first, second);
	channel_give(first);
}

/* The first copy might still be running, and land on later writes. */
static void write_that_was_sent_is_not_repeated_on_another_channel(void **state)
{
	struct waiter waiter = waiter_for(RIG_PATIENCE);
	uint64_t token = user_create(ME, "f");
	struct channel *first, *second;

	assert_int_equal(channel_take(&ME->client, &first, &waiter), 0);
	assert_int_equal(channel_take(&ME->client, &second, &waiter), 0);
	channel_give(first);
	channel_give(second);
	if (first->link->is_verbs) {
		print_message("skipped: by verbs, the rig can't cut one connection alone\n");
		skip();
	}
	server_limit(RIG->server, &(struct limit_settings){.connections_per_user = 1});
	RIG->loses_reply = ME;
	refused(EUSERS, ME, OP_WRITE, .token = token, TEXT("a"));
	assert_int_equal(RIG->runs[OP_WRITE], 1);
}

static void kept_open_lasts_until_its_last_keeper_has_gone(void **state)
{
	struct user *opener = rig_add_user(RIG), *child = rig_add_user(RIG);
	uint64_t token = user_create(opener, "f");

	end_leases_at_once(RIG);
	must(child, OP_KEEP, .token = token);
	must(ME, OP_KEEP, .token = token);
	channel_drop(opener->client.channels[0]);
	assert_int_equal(rig_await(RIG, 2, 2).open_files, 1);
	must(child, OP_WRITE, .token = token, TEXT("kept"));

	must(ME, OP_KEEP, .token = token, .flags = KEEP_NO_LONGER);
	server_tidy(RIG->server);
	must(child, OP_FSTAT, .token = token);
	channel_drop(child->client.channels[0]);
	assert_int_equal(rig_await(RIG, 1, 1).open_files, 0);
	refused(ENOTOKEN, ME, OP_KEEP, .token = token);
	assert_holds(EXPORT "/f", "kept");
}

static void opener_keeps_an_open_that_another_has_let_go(void **state)
{
	struct user *child = rig_add_user(RIG);
	uint64_t token = user_create(ME, "f");

	end_leases_at_once(RIG);
	must(child, OP_KEEP, .token = token, .flags = KEEP_NO_LONGER | KEEP_BRIEFLY);
	assert_int_equal(rig_await(RIG, 2, 2).open_files, 1);
	server_tidy(RIG->server);
	must(ME, OP_FSTAT, .token = token);
	must(child, OP_CLOSE, .token = token);
	refused(ENOTOKEN, ME, OP_FSTAT, .token = token);
}

static void staged_bytes_that_come_twice_are_written_once(void **state)
{
	struct user *mount = rig_add_user(RIG);
	uint64_t token = user_create(ME, "f");

	must(ME, OP_WRITE_STAGED, .token = token, TEXT("abcd"));
	must(mount, OP_WRITE, .token = token, TEXT("NEW"));
	must(mount, OP_WRITE_STAGED, .token = token, TEXT("abcd"));
	assert_int_equal(mount->reply.offset, 4);
	assert_holds(EXPORT "/f", "NEWd");
	must(mount, OP_WRITE_STAGED, .token = token, .offset = 2, .position = 2, TEXT("cdef"));
	assert_int_equal(mount->reply.offset, 6);
	assert_holds(EXPORT "/f", "NEWdef");
}

static void staged_write_after_a_gap_is_refused_until_the_floor_closes_it(void **state)
{
	uint64_t token = user_create(ME, "f");

	refused(ECANCELED, ME, OP_WRITE_STAGED, .token = token, .position = 4, TEXT("late"));
	assert_holds(EXPORT "/f", "");
	must(ME, OP_WRITE_STAGED, .token = token, .position = 4, .floor = 4, TEXT("late"));
	assert_int_equal(ME->reply.offset, 8);
	must(ME, OP_WRITE_STAGED, .token = token, TEXT("lost"));
	assert_holds(EXPORT "/f", "late");
}

/* Each request has its own filling, so the file shows which of them wrote each byte. */
static void large_staged_writes_may_overlap_at_any_byte(void **state)
{
	static char filling[IO_MAX];
	struct dice dice = dice_start();
	uint64_t token = user_create(ME, "f");
	uint64_t applied = 0;

	for (char mark = 1; mark < 40; mark++) {
		uint32_t size = dice_throw(&dice, IO_MAX) + 1;
		uint32_t known = dice_throw(&dice, (unsigned)min((uint64_t)size, applied));
		uint64_t position = applied - known;

		memset(filling, mark, size);
		must(ME, OP_WRITE_STAGED, .token = token, .offset = position, .position = position,
		     .data = filling, .data_length = size);
		applied = ME->reply.offset;
		assert_int_equal(applied, position + size);
		must(ME, OP_READ, .token = token, .offset = position, .length = size);
		assert_null(memchr(ME->data, mark, known));
		assert_true(memcmp(ME->data + known, filling, size - known) == 0);
	}
}

static void batch_runs_in_order_and_only_its_last_is_answered(void **state)
{
	uint64_t token = user_create(ME, "f");
	const struct request batch[] = {
		{.op = OP_WRITE_STAGED, .token = token, TEXT("abc")},
		{.op = OP_WRITE_STAGED, .token = token, .offset = 1, .position = 3, TEXT("X")},
		{.op = OP_FSTAT, .token = token},
	};
	struct waiter waiter = waiter_for(RIG_PATIENCE);
	struct channel *channel;
	int status = 1;

	assert_int_equal(channel_take(&ME->client, &channel, &waiter), 0);
	assert_int_equal(channel_send(channel, batch, ARRAY_SIZE(batch), false, &waiter), 0);
	assert_int_equal(channel_receive(channel, OP_FSTAT, &ME->reply, &status, &waiter), 0);
	channel_give(channel);
	assert_int_equal(status, 0);
	assert_holds(EXPORT "/f", "aXc");
}

static void client_that_reads_no_replies_holds_no_thread(void **state)
{
	struct waiter waiter = waiter_for(RIG_PATIENCE);
	struct request reads[8];
	struct channel *channel;
	int status;

	RIG->settings.threads = 1;
	rig_restart(RIG);

	uint64_t token = user_create(ME, "f");

	must(ME, OP_WRITE, .token = token, .offset = IO_MAX - 3, TEXT("end"));
	for (size_t i = 0; i < ARRAY_SIZE(reads); i++)
		reads[i] = (struct request){.op = OP_READ, .token = token, .length = IO_MAX};
	assert_int_equal(channel_take(&ME->client, &channel, &waiter), 0);
	assert_int_equal(channel_send(channel, reads, ARRAY_SIZE(reads), true, &waiter), 0);
	must(ME, OP_FSTAT, .token = token);
	for (size_t i = 0; i < ARRAY_SIZE(reads); i++) {
		assert_int_equal(channel_receive(channel, OP_READ, &ME->reply, &status, &waiter),
				 0);
		assert_int_equal(channel_receive_data(channel, ME->data, IO_MAX, &waiter), 0);
		assert_memory_equal(ME->data + IO_MAX - 4, "\0end", 4);
	}
	channel_give(channel);
}

static int refuse_thread(struct backend *backend UNUSED)
{
	return -EPERM;
}

static void server_whose_threads_cannot_work_does_not_start(void **state)
{
	struct backend backend = {.start_thread = refuse_thread};
	struct server *server;

	assert_int_equal(server_start(&RIG->settings, &backend, &server), -EPERM);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(retried_append_runs_once),
		rig_test(write_from_before_a_fence_is_refused),
		rig_test(retried_exclusive_create_gets_the_first_token),
		rig_test(retried_rename_runs_once),
		rig_test(retried_read_runs_again_for_its_data),
		rig_test(request_of_unknown_fate_gives_eio),
		rig_test(restart_between_requests_costs_only_the_tokens),
		rig_test(patient_client_waits_for_a_socket_that_is_gone),
		rig_test(request_that_the_server_would_not_take_is_never_sent),
		rig_test(errno_that_no_reply_can_carry_becomes_eio),
		rig_test(token_serves_another_session_until_it_is_closed),
		rig_test(token_runs_as_its_opener),
		rig_test(files_and_locks_outlive_their_connection_by_the_lease),
		rig_test(user_at_the_limit_is_served_by_any_idle_connection),
		rig_test(write_that_was_sent_is_not_repeated_on_another_channel),
		rig_test(kept_open_lasts_until_its_last_keeper_has_gone),
		rig_test(opener_keeps_an_open_that_another_has_let_go),
		rig_test(staged_bytes_that_come_twice_are_written_once),
		rig_test(staged_write_after_a_gap_is_refused_until_the_floor_closes_it),
		rig_test(large_staged_writes_may_overlap_at_any_byte),
		rig_test(batch_runs_in_order_and_only_its_last_is_answered),
		rig_test(client_that_reads_no_replies_holds_no_thread),
		rig_test(server_whose_threads_cannot_work_does_not_start),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

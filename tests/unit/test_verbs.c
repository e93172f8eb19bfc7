/* What only the verbs transport promises. It needs $SPILLWAY_TEST_VERBS; see ends.h. */

#include <sys/resource.h>

#include "core/verbs/hub.h"
#include "tests/unit/ends.h"

static long pinned_kib(void)
{
	return strtol(strstr(read_file("/proc/self/status").text, "VmPin:") + strlen("VmPin:"),
		      NULL, 10);
}

/* Has the server reach into the client, as a faulty one might. Returns what came of it. */
static int reach(struct ends *ends, enum ibv_wr_opcode opcode, struct region region)
{
	struct pair *pair = pair_of(ends->server);
	struct buffer *buffer = pool_take(pair->messages);

	memset(buffer->data, 'x', region.length);

	int error = pair_post(pair, opcode, buffer, region, &ends->waiter)
			    ?: pair_await(pair, pair->posted, &ends->waiter);

	if (opcode == IBV_WR_RDMA_READ)
		buffer_give(buffer);
	return error;
}

/* The first byte of the room that a request for half of `taken` offers. */
static struct region ask_for_data(struct ends *ends)
{
	memset(ends->taken, 0, MIB);
	must_send(ends, ends->client,
		  (struct frame){.id = 1, .reply_room = MIB / 2, .reply_place = ends->taken});
	must_receive(ends, ends->server);

	struct region room = served_of(pair_of(ends->server))->room;

	assert_int_equal(room.address, (uintptr_t)ends->taken);
	room.length = 1;
	return room;
}

static void room_is_closed_once_its_reply_has_come(void **state)
{
	struct ends *ends = *state;
	long before = pinned_kib();
	struct region room = ask_for_data(ends);

	assert_true(pinned_kib() > before);
	assert_int_equal(reach(ends, IBV_WR_RDMA_WRITE, room), 0);
	assert_int_equal(ends->taken[0], 'x');
	ends->taken[0] = 0;
	assert_int_equal(reply_with(ends, 1, "", 0), 0);
	must_receive(ends, ends->client);
	assert_true(pinned_kib() <= before);
	assert_int_equal(reach(ends, IBV_WR_RDMA_WRITE, room), -ECONNRESET);
	assert_int_equal(ends->taken[0], 0);
}

static void room_ends_with_the_request_and_is_not_for_reading(void **state)
{
	struct ends *ends = *state;
	struct region room = ask_for_data(ends);

	room.address += MIB / 2;
	assert_int_equal(reach(ends, IBV_WR_RDMA_WRITE, room), -ECONNRESET);
	assert_int_equal(ends->taken[MIB / 2], 0);
	ends_connect(ends);
	assert_int_equal(reach(ends, IBV_WR_RDMA_READ, ask_for_data(ends)), -ECONNRESET);
}

static void room_is_closed_to_every_other_link(void **state)
{
	struct ends *ends = *state;
	struct region room = ask_for_data(ends);
	struct link *client = ends->client, *server = ends->server;

	ends->client = ends->server = NULL;
	ends_connect(ends);
	assert_int_equal(reach(ends, IBV_WR_RDMA_WRITE, room), -ECONNRESET);
	assert_int_equal(ends->taken[0], 0);
	link_end(&client);
	link_end(&server);
}

static void sent_buffer_is_the_programs_own_and_only_while_it_is_sent(void **state)
{
	struct ends *ends = *state;
	struct sender sender;

	sender_start(&sender, ends->client, ends->noise, MIB);
	must_receive(ends, ends->server);

	struct region region = pair_of(ends->server)->assembly.head.region;

	assert_int_equal(region.address, (uintptr_t)ends->noise);
	region.length = 1;
	assert_int_equal(reach(ends, IBV_WR_RDMA_READ, region), 0);
	must_take(ends, ends->server, ends->noise, MIB);
	assert_int_equal(sender_finish(&sender), 0);
	assert_int_equal(reach(ends, IBV_WR_RDMA_READ, region), -ECONNRESET);
}

static void sender_waits_for_credits_and_one_that_cheats_is_dropped(void **state)
{
	struct ends *ends = *state;
	struct link *client = ends->client, *server = ends->server;
	struct frame frame = {0};
	unsigned window = pair_of(server)->window;

	for (unsigned i = 0; i < window; i++)
		must_send(ends, client, frame);
	assert_int_equal(client->ops->send(client, &frame, 1, NULL), -EAGAIN);
	pair_of(client)->credits = 1;
	must_send(ends, client, frame);
	assert_false(server->ops->is_quiet(server));
	for (unsigned i = 0; i < window; i++)
		must_receive(ends, server);
	assert_int_equal(server->ops->receive(server, &frame, &ends->waiter), -EPROTO);
}

static void await_links(struct ends *ends, struct hub *hub, unsigned count)
{
	for (;;) {
		{
			LOCKED(&hub->mutex);
			if (HASH_COUNT(hub->links) == count)
				return;
		}
		assert_int_equal(wait_for_time(NS_PER_MS, &ends->waiter), 0);
	}
}

static unsigned buffers_in_use(struct pool *pool)
{
	LOCKED(&pool->mutex);
	unsigned count = pool->count;

	for (struct buffer *buffer = pool->free; buffer; buffer = buffer->next)
		count--;
	return count;
}

static void break_queue_pair(struct link *link)
{
	struct ibv_qp_attr broken = {.qp_state = IBV_QPS_ERR};

	assert_int_equal(ibv.modify_qp(pair_of(link)->queue_pair, &broken, IBV_QP_STATE), 0);
}

static void error_of_a_queue_pair_in_mid_transfer_frees_everything(void **state)
{
	struct ends *ends = *state;
	struct link *server = ends->server;
	struct hub *hub = served_of(pair_of(server))->hub;
	struct sender sender;

	sender_start(&sender, ends->client, ends->noise, MIB);
	must_receive(ends, server);
	break_queue_pair(server);
	assert_true(server->ops->receive_piece(server, &ends->payload, &ends->waiter) < 0);
	link_end(&ends->server);
	assert_int_equal(sender_finish(&sender), -ECONNRESET);
	link_end(&ends->client);
	await_links(ends, hub, 0);
	ends_connect(ends); /* the listener's thread has finished with the old one */
	link_end(&ends->client);
	assert_int_equal(buffers_in_use(&hub->pieces) + buffers_in_use(&hub->messages), 0);
	assert_int_equal(pinned_kib() * KIB,
			 (hub->arrivals.count + hub->messages.count) * MESSAGE_SIZE +
				 hub->pieces.count * hub->pieces.buffer_size);
}

/* Nobody is told, as when a node loses power. The probe's retries then run out. */
static void peer_that_falls_silent_is_noticed(void **state)
{
	struct ends *ends = *state;
	struct link *client = ends->client, *server = ends->server;
	struct ibv_qp_attr reset = {.qp_state = IBV_QPS_RESET};
	struct frame frame;

	assert_int_equal(ibv.modify_qp(pair_of(server)->queue_pair, &reset, IBV_QP_STATE), 0);
	ends->server = ends->client = NULL;
	ends_connect(ends);
	assert_int_equal(ibv.modify_qp(pair_of(ends->client)->queue_pair, &reset, IBV_QP_STATE), 0);
	assert_int_equal(client->ops->receive(client, &frame, &ends->waiter), -ECONNRESET);
	assert_int_equal(ends->server->ops->receive(ends->server, &frame, &ends->waiter),
			 -ECONNRESET);
	link_end(&client);
	link_end(&server);
}

static void idle_server_does_not_poll(void **state)
{
	struct ends *ends = *state;

	must_send(ends, ends->client, (struct frame){0});
	must_receive(ends, ends->server);

	clock_t before = clock();

	clock_sleep(NS_PER_SECOND);
	assert_true(clock() - before < CLOCKS_PER_SEC / 2);
}

static void *reply_as_nobody(void *argument)
{
	struct ends *ends = argument;

	syscall(SYS_setresuid, -1, NOBODY, -1);
	return reply_with(ends, 1, ends->noise, MIB / 2) ? NULL : ends;
}

static void thread_that_has_become_another_user_can_reply(void **state)
{
	struct ends *ends = *state;
	pthread_t thread;
	void *result;

	ask_for_data(ends);
	assert_int_equal(pthread_create(&thread, NULL, reply_as_nobody, ends), 0);
	pthread_join(thread, &result);
	assert_non_null(result);
	must_receive(ends, ends->client);
	must_take(ends, ends->client, ends->noise, MIB / 2);
}

static struct {
	struct ends *ends;
	int connected, sent;
} handler;

static void on_signal(int number UNUSED)
{
	struct ends *ends = handler.ends;
	struct frame frame = {
		.bulk = ends->noise, .bulk_length = 2 * REGION_MIN, .reply_room = MIB};
	struct link *other;

	handler.connected = verbs_connect(&ends->address, true, &ends->waiter, &other);
	handler.sent = ends->client->ops->send(ends->client, &frame, 1, &ends->waiter);
}

static void signal_handler_registers_nothing(void **state)
{
	struct ends *ends = handler.ends = *state;

	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
	raise(SIGUSR1);
	assert_int_equal(handler.connected, VERBS_NOT_NOW);
	assert_int_equal(handler.sent, 0);
	must_receive(ends, ends->server);
	assert_int_equal(pair_of(ends->server)->assembly.head.route, ROUTE_MESSAGES);
	must_take(ends, ends->server, ends->noise, 2 * REGION_MIN);
}

/* A call that lends `taken` to a server which does not answer, and gets a signal. */
struct lender {
	struct waiter waiter;
	struct ends *ends;
	struct frame frame;
	pthread_t thread;
	atomic_bool has_arrived;
	int error;
};

static int signal_once_it_has_arrived(struct waiter *waiter)
{
	if (atomic_exchange(&container_of(waiter, struct lender, waiter)->has_arrived, false))
		raise(SIGUSR1);
	return 0;
}

static void *lend(void *argument)
{
	struct lender *lender = argument;
	struct link *link = lender->ends->client;
	struct frame reply;

	lender->error = link->ops->send(link, &lender->frame, 1, &lender->waiter)
				?: link->ops->receive(link, &reply, &lender->waiter);
	if (lender->error) {
		lender->ends->client = NULL; /* first, since the handler runs in close() */
		link->ops->close(link);
	}
	return lender;
}

static struct region start_lending(struct lender *lender, void (*on_usr1)(int))
{
	struct ends *ends = lender->ends;

	lender->waiter = waiter_for(ENDS_PATIENCE);
	lender->waiter.check = signal_once_it_has_arrived;
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_usr1}, NULL);
	assert_int_equal(pthread_create(&lender->thread, NULL, lend, lender), 0);
	must_receive(ends, ends->server);

	struct region region = pair_of(ends->server)->assembly.head.region;

	assert_int_equal(region.address, (uintptr_t)ends->taken);
	region.length = 1;
	lender->has_arrived = true;
	return region;
}

static void leave_thread(int number UNUSED)
{
	pthread_exit(NULL);
}

static void check_leaving(struct ends *ends, struct frame frame, enum ibv_wr_opcode opcode)
{
	struct lender lender = {.ends = ends, .frame = frame};
	struct region region = start_lending(&lender, leave_thread);
	void *result;

	pthread_join(lender.thread, &result);
	assert_null(result);
	ends->taken[0] = 0;
	assert_int_equal(reach(ends, opcode, region), -ECONNRESET);
	assert_int_equal(ends->taken[0], 0);
}

static void read_that_a_handler_leaves_gives_its_buffer_back(void **state)
{
	struct ends *ends = *state;

	check_leaving(ends, (struct frame){.reply_room = MIB, .reply_place = ends->taken},
		      IBV_WR_RDMA_WRITE);
}

static void write_that_a_handler_leaves_gives_its_buffer_back(void **state)
{
	struct ends *ends = *state;

	check_leaving(ends, (struct frame){.bulk = ends->taken, .bulk_length = MIB},
		      IBV_WR_RDMA_READ);
}

static void signal_without_a_handler_breaks_no_link(void **state)
{
	struct ends *ends = *state;
	struct lender lender = {.ends = ends,
				.frame = {.reply_room = MIB, .reply_place = ends->taken}};

	start_lending(&lender, SIG_IGN);
	while (lender.has_arrived)
		clock_sleep(WAIT_TICK);
	clock_sleep(3 * WAIT_TICK);
	assert_int_equal(reply_with(ends, 0, "", 0), 0);
	pthread_join(lender.thread, NULL);
	assert_int_equal(lender.error, 0);
}

static void rooms_take_half_of_the_memlock_limit_and_the_rest_goes_in_messages(void **state)
{
	struct ends *ends = *state;
	struct rlimit before;
	unsigned rooms = 0;

	getrlimit(RLIMIT_MEMLOCK, &before);
	assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){8 * MIB, before.rlim_max}), 0);
	for (uint64_t id = 0; id < 8; id++) {
		must_send(ends, ends->client, (struct frame){.id = id, .reply_room = MIB});
		must_receive(ends, ends->server);
		rooms += pair_of(ends->server)->assembly.head.route == ROUTE_ROOM;
	}
	setrlimit(RLIMIT_MEMLOCK, &before);
	assert_int_equal(rooms, 4);
}

/* A probe and its retries take most of a minute, so that test runs only with --full. */
int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		ends_test(room_is_closed_once_its_reply_has_come),
		ends_test(room_ends_with_the_request_and_is_not_for_reading),
		ends_test(room_is_closed_to_every_other_link),
		ends_test(sent_buffer_is_the_programs_own_and_only_while_it_is_sent),
		ends_test(sender_waits_for_credits_and_one_that_cheats_is_dropped),
		ends_test(error_of_a_queue_pair_in_mid_transfer_frees_everything),
		ends_test(idle_server_does_not_poll),
		ends_test(thread_that_has_become_another_user_can_reply),
		ends_test(signal_handler_registers_nothing),
		ends_test(read_that_a_handler_leaves_gives_its_buffer_back),
		ends_test(write_that_a_handler_leaves_gives_its_buffer_back),
		ends_test(signal_without_a_handler_breaks_no_link),
		ends_test(rooms_take_half_of_the_memlock_limit_and_the_rest_goes_in_messages),
		ends_test(peer_that_falls_silent_is_noticed),
	};

	if (!getenv("SPILLWAY_TEST_VERBS")) {
		fputs("test_verbs: set SPILLWAY_TEST_VERBS to the address of an RDMA device\n",
		      stderr);
		return 2;
	}
	if (argc < 2 || strcmp(argv[1], "--full") != 0)
		cmocka_set_skip_filter("peer_that_falls_silent*");
	return cmocka_run_group_tests(tests, ends_open, ends_close);
}

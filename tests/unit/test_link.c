/* What every transport promises. See ends.h for which one is tested. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "core/guest.h"
#include "tests/unit/ends.h"

#define TRAFFIC_FRAMES 120

/* Sender and receiver each throw the same dice. */
static struct frame any_frame(struct ends *ends, struct dice *dice)
{
	struct frame frame = {.id = dice_number(dice, 64)};

	frame.body = ends->noise + dice_throw(dice, MIB);
	frame.bulk = ends->noise + dice_throw(dice, MIB);
	frame.body_length = dice_throw(dice, 8) ? dice_throw(dice, 100) : FRAME_BODY_MAX;
	frame.bulk_length = dice_throw(dice, 8) ? dice_number(dice, 20) : FRAME_BULK_MAX;
	return frame;
}

static void *send_traffic(void *argument)
{
	struct ends *ends = argument;
	struct waiter waiter = waiter_for(ENDS_PATIENCE);
	struct dice dice = dice_start();
	struct frame batch[3];

	for (size_t sent = 0; sent < TRAFFIC_FRAMES; sent += ARRAY_SIZE(batch)) {
		for (size_t i = 0; i < ARRAY_SIZE(batch); i++)
			batch[i] = any_frame(ends, &dice);
		if (ends->client->ops->send(ends->client, batch, ARRAY_SIZE(batch), &waiter))
			break;
	}
	return NULL;
}

/* Takes the first `length` bytes or more, in pieces of either kind. */
static void take_bulk(struct ends *ends, size_t length)
{
	struct payload *payload = &ends->payload;
	struct link *link = ends->server;

	for (size_t done = 0, part; done < length; done += part) {
		if (dice_throw(&ends->dice, 2)) {
			part = dice_throw(&ends->dice, length - done) + 1;
			assert_int_equal(link->ops->receive_bulk(link, ends->taken + done, part,
								 &ends->waiter),
					 0);
			continue;
		}
		assert_int_equal(link->ops->receive_piece(link, payload, &ends->waiter), 0);
		assert_int_equal(payload_flatten(payload), 0);
		part = payload->length;
		memcpy(ends->taken + done, payload->data, part);
	}
}

static void frames_of_any_size_arrive_whole_however_they_are_taken(void **state)
{
	struct ends *ends = *state;
	struct dice dice = dice_start();
	pthread_t sender;

	assert_int_equal(pthread_create(&sender, NULL, send_traffic, ends), 0);
	for (int i = 0; i < TRAFFIC_FRAMES; i++) {
		struct frame sent = any_frame(ends, &dice);
		bool all = i == TRAFFIC_FRAMES - 1 || dice_throw(&ends->dice, 4);
		size_t wanted = all ? sent.bulk_length : dice_throw(&ends->dice, sent.bulk_length);
		struct frame frame;

		assert_int_equal(ends->server->ops->receive(ends->server, &frame, &ends->waiter),
				 0);
		assert_int_equal(frame.id, sent.id);
		assert_int_equal(frame.body_length, sent.body_length);
		assert_int_equal(frame.bulk_length, sent.bulk_length);
		take_bulk(ends, wanted);
		assert_true(memcmp(frame.body, sent.body, sent.body_length) == 0);
		assert_true(memcmp(ends->taken, sent.bulk, wanted) == 0);
	}
	pthread_join(sender, NULL);
	assert_true(ends->server->ops->is_quiet(ends->server));
}

static void bulk_data_does_not_run_into_the_next_frame(void **state)
{
	struct ends *ends = *state;
	struct link *server = ends->server;

	must_send(ends, ends->client, (struct frame){.bulk = "abc", .bulk_length = 3});
	must_send(ends, ends->client, (struct frame){0});
	must_receive(ends, server);
	assert_int_equal(server->ops->receive_bulk(server, ends->taken, 4, NULL), -EPROTO);
}

static bool is_ready(struct link *link, short events)
{
	return poll(&(struct pollfd){.fd = link->fd, .events = events}, 1, 0) == 1;
}

static void flush_after(struct ends *ends, int error)
{
	struct waiter waiter = waiter_for(ENDS_PATIENCE);

	while (error == -EINPROGRESS)
		error = wait_for_fd(ends->server->fd, POLLOUT, &waiter)
				?: ends->server->ops->flush(ends->server);
	if (error)
		abort(); /* cmocka can't fail in this thread */
}

#define READS 48

/* A request's id says where in the noise its reply starts, and its status how long that is. */
static void *serve_reads(void *argument)
{
	struct ends *ends = argument;
	struct link *server = ends->server;
	struct waiter waiter = waiter_for(ENDS_PATIENCE);
	AUTO_CLOSE int file = memfd_create("noise", MFD_CLOEXEC);
	struct frame frame;

	if (write(file, ends->noise, sizeof(ends->noise)) < 0)
		abort();
	for (int i = 0; i < READS && !server->ops->receive(server, &frame, &waiter); i++) {
		payload_read(&ends->payload, file, frame.id, frame.status);
		if (frame.id % 2)
			payload_flatten(&ends->payload);
		flush_after(ends, server->ops->reply(server, &frame, &ends->payload));
	}
	return NULL;
}

static void replies_of_any_size_arrive_wherever_they_are_wanted(void **state)
{
	struct ends *ends = *state;
	struct dice *dice = &ends->dice;
	struct frame asked[4];
	pthread_t server;

	assert_int_equal(pthread_create(&server, NULL, serve_reads, ends), 0);
	for (size_t done = 0; done < READS; done += ARRAY_SIZE(asked)) {
		for (size_t i = 0; i < ARRAY_SIZE(asked); i++) {
			uint32_t room = dice_throw(dice, 4) ? dice_throw(dice, 300 * KIB) : MIB;

			asked[i] = (struct frame){
				.id = (done + i) * 4099,
				.status = dice_throw(dice, 2) ? room : dice_throw(dice, room),
				.reply_room = dice_throw(dice, 4) ? room : 0,
				.reply_place = i == 0 ? ends->taken : NULL,
			};
			must_send(ends, ends->client, asked[i]);
		}
		for (size_t i = 0; i < ARRAY_SIZE(asked); i++) {
			struct frame reply = must_receive(ends, ends->client);
			size_t length = reply.bulk_length;
			size_t first = i ? dice_throw(dice, length) : length;

			assert_int_equal(reply.id, asked[i].id);
			assert_int_equal(length, asked[i].status);
			must_take(ends, ends->client, ends->noise + reply.id, first);
			if (i != 1)
				must_take(ends, ends->client, ends->noise + reply.id + first,
					  length - first);
		}
	}
	pthread_join(server, NULL);
	assert_true(ends->client->ops->is_quiet(ends->client));
}

static void *flush_reply(void *ends)
{
	flush_after(ends, -EINPROGRESS);
	return NULL;
}

static void reply_is_kept_for_a_reader_that_has_stopped(void **state)
{
	struct ends *ends = *state;
	uint64_t count = 0;
	pthread_t flusher;
	int error;

	while ((error = reply_with(ends, count, ends->noise + count, MIB)) == 0)
		assert_true(++count < 100);
	assert_int_equal(error, -EINPROGRESS);
	if (ends->server->is_verbs) /* a socket's buffer may grow meanwhile */
		assert_false(is_ready(ends->server, POLLOUT));
	memset(ends->payload.memory, 0, PAYLOAD_MAX); /* its thread goes on to other requests */
	assert_int_equal(pthread_create(&flusher, NULL, flush_reply, ends), 0);
	for (uint64_t id = 0; id <= count; id++) {
		struct frame reply = must_receive(ends, ends->client);

		assert_int_equal(reply.id, id);
		assert_memory_equal(reply.body, "body", 4);
		must_take(ends, ends->client, ends->noise + id, MIB);
	}
	pthread_join(flusher, NULL);
}

static void servers_descriptor_is_readable_when_a_frame_is_there(void **state)
{
	struct ends *ends = *state;
	struct link *server = ends->server;
	struct frame frame;

	for (uint64_t id = 0; id < 3; id++) {
		must_send(ends, ends->client, (struct frame){.id = id});
		assert_int_equal(wait_for_fd(server->fd, POLLIN, &ends->waiter), 0);
		assert_int_equal(server->ops->receive(server, &frame, NULL), 0);
		assert_int_equal(reply_with(ends, id, "", 0), 0);
		assert_int_equal(must_receive(ends, ends->client).id, id);
		if (id == 0)
			continue;
		assert_int_equal(server->ops->receive(server, &frame, NULL), -EAGAIN);
		assert_false(is_ready(server, POLLIN));
		assert_true(is_ready(server, POLLOUT));
		assert_false(server->ops->has_ended(server));
	}
	server->ops->sever(server);
	assert_true(is_ready(server, POLLIN));
	assert_int_equal(server->ops->receive(server, &frame, NULL), -ECONNRESET);
}

static void last_words_of_a_server_come_before_its_end(void **state)
{
	struct ends *ends = *state;
	struct link *client = ends->client;
	struct frame frame = {.id = 9};

	assert_int_equal(ends->server->ops->send(ends->server, &frame, 1, NULL), 0);
	link_end(&ends->server);
	assert_int_equal(must_receive(ends, client).id, 9);
	assert_int_equal(client->ops->receive(client, &frame, &ends->waiter), -ECONNRESET);
	assert_false(client->ops->is_quiet(client));
}

static void what_a_killed_process_sent_still_arrives(void **state)
{
	struct ends *ends = *state;
	struct frame frame = {.bulk = ends->noise, .bulk_length = 4 * KIB};
	pid_t child = fork();
	int status;

	if (child == 0) {
		struct link *link;

		link_end(&ends->client);
		if (link_connect(&ends->address, true, &ends->waiter, &link))
			_exit(1);
		for (; frame.id < 10; frame.id++)
			link->ops->send(link, &frame, 1, &ends->waiter);
		raise(SIGKILL);
	}
	assert_true(waitpid(child, &status, 0) == child && WIFSIGNALED(status));
	ends_accept(ends);
	while (!ends->server->ops->has_ended(ends->server))
		assert_int_equal(wait_for_time(NS_PER_MS, &ends->waiter), 0);
	for (uint64_t id = 0; id < 10; id++) {
		assert_int_equal(must_receive(ends, ends->server).id, id);
		must_take(ends, ends->server, ends->noise, 4 * KIB);
	}
	assert_int_equal(ends->server->ops->receive(ends->server, &frame, &ends->waiter),
			 -ECONNRESET);
}

static void fork_with_a_reply_due_leaves_the_parent_whole(void **state)
{
	struct ends *ends = *state;
	int status;

	memset(ends->taken, 0, MIB);
	must_send(ends, ends->client,
		  (struct frame){.id = 1, .reply_room = MIB, .reply_place = ends->taken});

	pid_t child = fork();

	if (child == 0) {
		link_end(&ends->client);
		_exit(0);
	}
	memset(ends->taken, 1, MIB); /* pages that were shared with the child would now be new */
	assert_true(waitpid(child, &status, 0) == child && status == 0);
	must_receive(ends, ends->server);
	assert_int_equal(reply_with(ends, 1, ends->noise, 100 * KIB), 0);
	must_receive(ends, ends->client);
	must_take(ends, ends->client, ends->noise, 100 * KIB);
}

static void memory_that_was_mapped_anew_is_sent_as_it_is_now(void **state)
{
	struct ends *ends = *state;
	const size_t size = 256 * KIB;
	struct sender sender;
	char *place = NULL;

	for (size_t round = 0; round < 3; round++) {
		place = mmap(place, size, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | (place ? MAP_FIXED : 0), -1, 0);
		memcpy(place, ends->noise + round, size);
		if (round == 2)
			mprotect(place, size, PROT_READ);
		sender_start(&sender, ends->client, place, size);
		must_receive(ends, ends->server);
		must_take(ends, ends->server, ends->noise + round, size);
		assert_int_equal(sender_finish(&sender), 0);
	}
	munmap(place, size);
}

#define GUEST_FDS 16

static void guest_leaves_alone_whatever_took_its_numbers(void **state)
{
	struct ends *ends = *state;
	AUTO_CLOSE int file = memfd_create("victim", MFD_CLOEXEC);
	struct link *old = ends->client;
	struct stat status;

	for (int fd = GUEST_HIGH_FD; fd < GUEST_HIGH_FD + GUEST_FDS; fd++)
		assert_int_equal(dup2(file, fd), fd);
	assert_int_equal(old->ops->send(old, &(struct frame){0}, 1, NULL), -ECONNABORTED);
	link_end(&ends->client);
	for (int fd = GUEST_HIGH_FD; fd < GUEST_HIGH_FD + GUEST_FDS; fd++)
		assert_int_equal(close(fd), 0);
	assert_true(fstat(file, &status) == 0 && status.st_size == 0);
}

static void guest_does_not_take_a_newer_link_for_its_own(void **state)
{
	struct ends *ends = *state;
	struct link *old = ends->client;

	assert_int_equal(close_range(GUEST_HIGH_FD, ~0U, 0), 0);
	ends->client = NULL;
	ends_connect(ends);
	assert_false(old->ops->is_quiet(old));
	link_end(&old);
	must_send(ends, ends->client, (struct frame){.id = 5});
	assert_int_equal(must_receive(ends, ends->server).id, 5);
}

static void server_knows_where_a_client_is(void **state)
{
	struct ends *ends = *state;
	struct sockaddr_storage origin;

	assert_int_equal(ends->server->ops->origin(ends->server, &origin), 0);
	assert_int_equal(((struct sockaddr_in *)&origin)->sin_addr.s_addr,
			 ((struct sockaddr_in *)&ends->address.socket)->sin_addr.s_addr);
}

static volatile sig_atomic_t may_allocate_in_handler;

static void on_signal(int number UNUSED)
{
	may_allocate_in_handler = guest_may_allocate();
}

static void guest_knows_a_signal_handler_from_a_blocked_signal(void **state UNUSED)
{
	sigset_t all, before;

	may_allocate_in_handler = true;
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
	raise(SIGUSR1);
	assert_false(may_allocate_in_handler);
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	assert_true(guest_may_allocate());
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		ends_test(frames_of_any_size_arrive_whole_however_they_are_taken),
		ends_test(bulk_data_does_not_run_into_the_next_frame),
		ends_test(replies_of_any_size_arrive_wherever_they_are_wanted),
		ends_test(reply_is_kept_for_a_reader_that_has_stopped),
		ends_test(servers_descriptor_is_readable_when_a_frame_is_there),
		ends_test(last_words_of_a_server_come_before_its_end),
		ends_test(what_a_killed_process_sent_still_arrives),
		ends_test(fork_with_a_reply_due_leaves_the_parent_whole),
		ends_test(memory_that_was_mapped_anew_is_sent_as_it_is_now),
		ends_test(guest_leaves_alone_whatever_took_its_numbers),
		ends_test(guest_does_not_take_a_newer_link_for_its_own),
		ends_test(server_knows_where_a_client_is),
		cmocka_unit_test(guest_knows_a_signal_handler_from_a_blocked_signal),
	};

	return cmocka_run_group_tests(tests, ends_open, ends_close);
}

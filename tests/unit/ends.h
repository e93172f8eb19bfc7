/*
 * Both ends of a link, made as a client and a server make them: by TCP on loopback, or by verbs if
 * $SPILLWAY_TEST_VERBS is the IPv4 address of an RDMA device on this machine.
 */
#pragma once

#include <arpa/inet.h>
#include <errno.h>

#include "core/link.h"
#include "core/random.h"
#include "tests/unit/unit.h"

#define ENDS_PATIENCE (90 * NS_PER_SECOND)

/* A port that is likely to be free. */
static inline struct address any_address(void)
{
	const char *verbs = getenv("SPILLWAY_TEST_VERBS");
	struct sockaddr_in place = {.sin_family = AF_INET,
				    .sin_port = htons((uint16_t)(10000 + random_id() % 20000))};
	struct address address = {.length = sizeof(place),
				  .transport = verbs ? TRANSPORT_VERBS : TRANSPORT_TCP};

	assert_int_equal(inet_pton(AF_INET, verbs ?: "127.0.0.1", &place.sin_addr), 1);
	memcpy(&address.socket, &place, sizeof(place));
	return address;
}

struct ends {
	struct address address;
	struct listener listener;
	struct link *client, *server;
	struct payload payload;
	struct waiter waiter;
	struct dice dice;
	char noise[2 * FRAME_BULK_MAX];
	char taken[FRAME_BULK_MAX];
};

static inline void link_end(struct link **link)
{
	if (*link)
		(*link)->ops->close(*link);
	*link = NULL;
}

static inline void ends_accept(struct ends *ends)
{
	link_end(&ends->server);
	while (ends->listener.accept(&ends->listener, &ends->server) == -EAGAIN)
		assert_int_equal(wait_for_fd(ends->listener.fd, POLLIN, &ends->waiter), 0);
	assert_non_null(ends->server);
}

static inline void ends_connect(struct ends *ends)
{
	link_end(&ends->client);
	assert_int_equal(link_connect(&ends->address, true, &ends->waiter, &ends->client), 0);
	assert_int_equal(ends->client->is_verbs, ends->address.transport == TRANSPORT_VERBS);
	ends_accept(ends);
}

/* For a group of tests. */
static inline int ends_open(void **state)
{
	struct ends *ends = *state = calloc(1, sizeof(*ends));
	int error;

	signal(SIGPIPE, SIG_IGN);
	ends->dice = dice_start();
	for (size_t i = 0; i < sizeof(ends->noise); i += sizeof(uint32_t))
		memcpy(ends->noise + i, &(uint32_t){(uint32_t)jrand48(ends->dice.state)},
		       sizeof(uint32_t));
	do {
		ends->address = any_address();
		error = listener_open(&ends->address, &ends->listener);
	} while (error == -EADDRINUSE);
	return error ?: payload_init(&ends->payload);
}

static inline int ends_close(void **state)
{
	AUTO_FREE struct ends *ends = *state;

	ends->listener.close(&ends->listener);
	payload_destroy(&ends->payload);
	return 0;
}

static inline int ends_start(void **state)
{
	struct ends *ends = *state;

	ends->waiter = waiter_for(ENDS_PATIENCE);
	ends_connect(ends);
	return 0;
}

static inline int ends_stop(void **state)
{
	struct ends *ends = *state;

	link_end(&ends->client);
	link_end(&ends->server);
	return 0;
}

#define ends_test(test) cmocka_unit_test_setup_teardown(test, ends_start, ends_stop)

static inline void must_send(struct ends *ends, struct link *link, struct frame frame)
{
	assert_int_equal(link->ops->send(link, &frame, 1, &ends->waiter), 0);
}

static inline struct frame must_receive(struct ends *ends, struct link *link)
{
	struct frame frame;

	assert_int_equal(link->ops->receive(link, &frame, &ends->waiter), 0);
	return frame;
}

static inline void must_take(struct ends *ends, struct link *link, const void *data, size_t length)
{
	assert_int_equal(link->ops->receive_bulk(link, ends->taken, length, &ends->waiter), 0);
	assert_true(memcmp(ends->taken, data, length) == 0);
}

static inline int reply_with(struct ends *ends, uint64_t id, const void *data, size_t length)
{
	const struct frame reply = {.id = id, .body = "body", .body_length = 4};

	payload_clear(&ends->payload);
	memcpy(ends->payload.memory, data, length);
	payload_filled(&ends->payload, length);
	return ends->server->ops->reply(ends->server, &reply, &ends->payload);
}

/* A send that lasts until the server has taken the data, in a thread of its own. */
struct sender {
	pthread_t thread;
	struct link *link;
	struct frame frame;
	int error;
};

static inline void *sender_run(void *argument)
{
	struct sender *sender = argument;
	struct waiter waiter = waiter_for(ENDS_PATIENCE);

	sender->error = sender->link->ops->send(sender->link, &sender->frame, 1, &waiter);
	return NULL;
}

static inline void sender_start(struct sender *sender, struct link *link, const void *data,
				size_t length)
{
	*sender = (struct sender){.link = link,
				  .frame = {.bulk = data, .bulk_length = (uint32_t)length}};
	assert_int_equal(pthread_create(&sender->thread, NULL, sender_run, sender), 0);
}

static inline int sender_finish(struct sender *sender)
{
	pthread_join(sender->thread, NULL);
	return sender->error;
}

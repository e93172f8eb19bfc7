/*
 * The client's end of the file protocol. An input picks what the client does, and the rest is what
 * the server says. The client ends every call, writes only where it was given room, and believes no
 * server that lacks the key.
 */
#include <errno.h>
#include <signal.h>

#include "core/stream.h"
#include "lwfs/client/dial.h"
#include "lwfs/client/reader.h"
#include "tests/fuzz/draw.h"
#include "tests/fuzz/fuzz.h"

#define FRAMES_MAX 12

static int have_no_ticket(UNUSED struct client *client, UNUSED struct ticket *ticket,
			  UNUSED struct waiter *waiter)
{
	return -EACCES;
}

/* The server has spoken before it was asked, and hears nothing. */
static bool is_quiet(UNUSED struct link *link)
{
	return true;
}

static int send_nowhere(UNUSED struct link *link, UNUSED const struct frame *frames,
			UNUSED size_t count, UNUSED struct waiter *waiter)
{
	return 0;
}

/* Headers are drawn, mostly right for `op`, and bodies are the input's or a true reply's. */
static void say(int socket, struct drawing *drawing, enum op op)
{
	static const char zeros[128 * KIB];

	for (uint64_t id = 1; id <= FRAMES_MAX && wire_left(&drawing->input); id++) {
		uint8_t twist = draw_byte(drawing), bytes[STREAM_HEADER_SIZE],
			plain[REPLY_BODY_MAX];
		size_t length = twist & 1 || !op_is_known(op)
					? draw_byte(drawing)
					: reply_encode(op, &(struct reply){0}, plain);
		const void *body =
			twist & 3 || !op_is_known(op) ? wire_take(&drawing->input, length) : plain;
		uint32_t bulk = twist & 4 ? 0 : (uint32_t)draw_number(drawing);
		struct wire header = wire_over(bytes, sizeof(bytes));

		wire_put32(&header, (uint32_t)length);
		wire_put32(&header, bulk);
		wire_put64(&header, twist & 8 ? draw_number(drawing) : id);
		wire_put16(&header, twist & 16 ? draw_byte(drawing) : (uint16_t)op);
		wire_put16(&header, twist >> 7);
		wire_put32(&header, twist & 32 ? (uint32_t)draw_number(drawing) : 0);
		send(socket, bytes, sizeof(bytes), 0);
		send(socket, body, body ? length : 0, 0);
		send(socket, zeros, min((size_t)bulk, sizeof(zeros)), 0);
		if (!body)
			break;
	}
}

static struct link *link_that_hears(struct drawing *drawing, enum op op)
{
	static struct link_ops ops;
	struct link *link;
	int ends[2];

	REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
	say(ends[0], drawing, op);
	close(ends[0]);
	REQUIRE(!stream_link_new(ends[1], 0, &link));
	ops = *link->ops;
	ops.is_quiet = is_quiet;
	ops.send = send_nowhere;
	link->ops = &ops;
	return link;
}

static void attach(struct client *client, struct link *link)
{
	struct waiter waiter = {0};

	REQUIRE(client_connect(client, 0, &waiter) == -EACCES);
	client->channels[0]->link = link;
}

static void call(struct client *client, struct drawing *drawing)
{
	struct request request;

	if (!draw_request(drawing, &request))
		return;

	AUTO_FREE void *room = op_returns_data(request.op) ? malloc(request.length) : NULL;
	struct reply reply = {.data = room};

	attach(client, link_that_hears(drawing, request.op));

	int error = client_call(client, &request, &reply, &(struct waiter){0});

	REQUIRE(error <= 0 && error >= -STATUS_MAX);
	REQUIRE(error || reply.data_length <= (room ? request.length : 0));
}

static void read_ahead(struct client *client, struct drawing *drawing)
{
	static struct reader reader;
	size_t length = 1 + draw_number(drawing) % IO_MAX;
	AUTO_FREE void *room = malloc(length);
	uint64_t offset = 0;

	reader_start(&reader, client, 1, 0, draw_byte(drawing) * (32 * KIB) + 64 * KIB);
	attach(client, link_that_hears(drawing, OP_READ));
	for (int i = 0; i < 64 && reader_covers(&reader, offset); i++) {
		ssize_t got = reader_read(&reader, room, length, offset, &(struct waiter){0});

		REQUIRE(got <= (ssize_t)length);
		offset += (uint64_t)max(got, 0);
	}
	reader_stop(&reader);
}

static void log_in_to_an_impostor(struct drawing *drawing)
{
	static const struct ticket ticket;
	static char scratch[FRAME_BODY_MAX];
	struct link *link = link_that_hears(drawing, OP_LOGIN);
	uint64_t incarnation;

	REQUIRE(log_in(link, &(struct hello){0}, (struct login){.job = "", .export = ""}, &ticket,
		       scratch, &(struct waiter){0}, &incarnation) < 0);
	link->ops->close(link);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct client_settings settings = {.export = "", .get_ticket = have_no_ticket};
	static struct client client;
	struct drawing drawing = {.input = wire_over(data, size), .tokens = {1}};
	uint8_t choice = draw_byte(&drawing) % 4;

	client_init(&client, &settings, "");
	if (choice == 0)
		log_in_to_an_impostor(&drawing);
	else if (choice == 1)
		read_ahead(&client, &drawing);
	else
		call(&client, &drawing);
	client_destroy(&client);
	return 0;
}

#include "hadafs/client/orders.h"

#include <errno.h>

static struct request request_for(enum op op, enum order order, struct wire given)
{
	return (struct request){.op = op,
				.flags = order,
				.data = given.at,
				.data_length = (uint32_t)wire_left(&given)};
}

int order_ask(struct bridge *bridge, enum order order, struct wire given, struct wire *answer)
{
	struct request request = request_for(OP_MANAGE, order, given);
	struct reply reply = {.data = answer->at};

	request.length = min(wire_left(answer), IO_MAX);

	int error = bridge_call(bridge, &request, &reply);

	*answer = wire_over(reply.data, error ? 0 : reply.data_length);
	return error;
}

static int read_stream(struct bridge *bridge, const struct reply *started, void *room,
		       report_taker *take, void *context)
{
	struct request request = {
		.op = OP_NEXT, .token = started->token, .site = started->site, .length = IO_MAX};

	for (;;) {
		struct reply reply = {.data = room};
		int error = bridge_call(bridge, &request, &reply);
		struct wire reports = wire_over(room, reply.data_length), body;

		for (uint32_t kind; !error && report_next(&reports, &kind, &body);) {
			if (kind == REPORT_END)
				return 0;
			error = take(context, kind, body);
		}
		if (error || reports.failed)
			return error == -ENOTOKEN ? -EIO : error ?: -EPROTO;
		request.offset += reply.data_length;
	}
}

int order_stream(struct bridge *bridge, enum order order, struct wire given, report_taker *take,
		 void *context)
{
	struct request request = request_for(OP_START, order, given);
	struct reply reply = {0};
	int error = bridge_call(bridge, &request, &reply);

	if (error)
		return error;

	void *room = malloc(IO_MAX);

	error = room ? read_stream(bridge, &reply, room, take, context) : -ENOMEM;
	free(room);

	struct waiter brief = waiter_for(NS_PER_SECOND);

	client_tell(&bridge->client,
		    &(struct request){.op = OP_CLOSE, .token = reply.token, .site = reply.site},
		    &brief);
	return error;
}

#include "lwfs/client/pulsing.h"

#include <errno.h>

#include "lwfs/client/dial.h"

int pulse_exchange(const struct address *address, bool guest, struct link **link,
		   const struct pulse *pulse, struct echo *echo, struct waiter *waiter)
{
	uint8_t body[PULSE_SIZE_MAX];
	struct wire wire = wire_over(body, sizeof(body));
	struct address socket = *address;

	/* A process connects for each, which is dear by verbs; none may wait behind data. */
	socket.transport = TRANSPORT_TCP;

	int error = *link ? 0 : link_connect(&socket, guest, waiter, link);

	/* A server that stops removes its Unix socket. From a server, ENOENT is a refusal. */
	if (error)
		return error == -ENOENT ? -ECONNREFUSED : error;
	pulse_put(&wire, pulse);

	struct frame frame = {
		.type = OP_PULSE,
		.body = body,
		.body_length = (uint32_t)wire_used(&wire),
	};

	error = converse(*link, &frame, waiter) ?: echo_get(&frame, echo);
	if (error)
		link_drop(link);
	return error;
}

int pulse_once(const struct address *address, bool guest, const struct pulse *pulse,
	       struct echo *echo, uint64_t limit)
{
	struct waiter waiter = waiter_for(limit);
	struct link *link = NULL;
	int error = pulse_exchange(address, guest, &link, pulse, echo, &waiter);

	link_drop(&link);
	return error;
}

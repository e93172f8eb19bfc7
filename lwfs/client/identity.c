#include "lwfs/client/identity.h"

#include <errno.h>

#include "lwfs/client/dial.h"

static int read_ticket(const struct frame *frame, struct ticket *ticket)
{
	struct wire wire = wire_over(frame->body, frame->body_length);

	wire_get(&wire, &ticket->secret, sizeof(ticket->secret));
	if (wire.failed || wire_left(&wire) > sizeof(ticket->claim))
		return -EPROTO;
	ticket->claim_size = (uint32_t)wire_left(&wire);
	wire_get(&wire, ticket->claim, ticket->claim_size);
	return 0;
}

int ticket_from_server(const struct address *address, struct ticket *ticket, struct waiter *waiter)
{
	struct frame frame = {.type = OP_TICKET};
	struct hello hello;
	struct link *link;
	int error = address->length ? dial(address, false, waiter, &link, &hello) : -ECONNREFUSED;

	if (error)
		return error;
	error = converse(link, &frame, waiter) ?: read_ticket(&frame, ticket);
	link->ops->close(link);
	return error;
}

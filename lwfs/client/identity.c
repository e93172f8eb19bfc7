#include "lwfs/client/identity.h"

#include <errno.h>

#include "lwfs/client/dial.h"

#define ONE_SERVER_LIMIT (2 * NS_PER_SECOND)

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

static bool ask_on_this_node(const struct config *config, const char *daemon,
			     const struct service_config *service, struct ticket *ticket)
{
	for (size_t i = 0; i < service->servers.count; i++) {
		struct waiter waiter = waiter_for(ONE_SERVER_LIMIT);
		struct address address;

		if (!address_of_path(server_socket_path(config, daemon, i).text, &address) &&
		    !ticket_from_server(&address, ticket, &waiter))
			return true;
	}
	return false;
}

int identity_ticket(const struct config *config, struct ticket *ticket, struct problem *problem)
{
	if (euidaccess(config->cluster.key, R_OK) != 0 &&
	    (ask_on_this_node(config, "lwfsd", lwfs_service(config), ticket) ||
	     ask_on_this_node(config, "hadafsd", hadafs_service(config), ticket)))
		return 0;
	return ticket_of_self(&config->cluster, ticket, problem);
}

#include "lwfs/server/exchange.h"

/* A client that is still there connects again and repeats it, or finds a staged write missing. */
static int drop_request(struct exchange *exchange)
{
	if (!exchange->is_unanswered)
		exchange->link_error = -ECONNRESET;
	return -ECANCELED;
}

/* A client whose promise has run out may have gone on at another server. */
int exchange_run(struct exchange *exchange, struct call *call)
{
	struct backend *backend = exchange->server->backend;
	struct session *session = exchange->session;

	call->bound = session->is_bound && call->request->op != OP_READ ? session->tenancy : NULL;
	call->is_unwatched = session->tenancy && !session->tenancy->is_steady;
	if (!call->bound)
		return backend->run(backend, call);
	if (!tenancy_enter(call->bound))
		return drop_request(exchange);

	int error = backend->run(backend, call);

	tenancy_leave(call->bound);

	/* The back end may have given up for that reason. */
	if (error == -EIO && request_is_repeatable(&exchange->request) &&
	    tenancy_has_lapsed(call->bound))
		return drop_request(exchange);
	return error;
}

#include "lwfs/client/dial.h"

#include <errno.h>

#include "core/random.h"

int converse(struct link *link, struct frame *frame, struct waiter *waiter)
{
	uint16_t type = frame->type;
	int error = link->ops->send(link, frame, 1, waiter);

	if (!error)
		error = link->ops->receive(link, frame, waiter);
	if (!error && (frame->type != type || frame->bulk_length || frame->status > INT16_MAX))
		error = -EPROTO;
	if (!error)
		return -(int)frame->status;
	*frame = (struct frame){0};
	return error;
}

int dial(const struct address *address, bool guest, struct waiter *waiter, struct link **link,
	 struct hello *hello)
{
	uint8_t body[128];
	struct wire wire = wire_over(body, sizeof(body));
	int error = link_connect(address, guest, waiter, link);

	/* A server that stops removes its Unix socket. From log_in(), ENOENT is a refusal. */
	if (error)
		return error == -ENOENT ? -ECONNREFUSED : error;
	hello_put(&wire, &(struct hello){.version = PROTOCOL_VERSION});

	struct frame frame = {
		.type = OP_HELLO,
		.body = body,
		.body_length = (uint32_t)wire_used(&wire),
	};

	error = converse(*link, &frame, waiter);
	if (frame.type)
		error = hello_get(&frame, hello) ?: error;
	if (error) {
		(*link)->ops->close(*link);
		*link = NULL;
	}
	return error;
}

int log_in(struct link *link, const struct hello *hello, struct login login,
	   const struct ticket *ticket, char *scratch, struct waiter *waiter, uint64_t *incarnation)
{
	struct wire wire = wire_over(scratch, FRAME_BODY_MAX);
	uint8_t proof[PROOF_SIZE];

	login.claim = ticket->claim;
	login.claim_size = ticket->claim_size;
	random_fill(login.nonce, sizeof(login.nonce));
	login_put(&wire, &login);
	ticket_prove(&ticket->secret, PROVER_CLIENT, hello->challenge, scratch, wire_used(&wire),
		     proof);
	wire_put(&wire, proof, sizeof(proof));
	ticket_prove(&ticket->secret, PROVER_SERVER, hello->challenge, scratch, wire_used(&wire),
		     proof);

	struct frame frame = {
		.type = OP_LOGIN,
		.body = scratch,
		.body_length = (uint32_t)wire_used(&wire),
	};
	int error = converse(link, &frame, waiter);

	wire = wire_over(frame.body, frame.body_length);
	if (error == -ENOENT)
		stpcpy(scratch, wire_get_string(&wire) ?: "");
	if (error)
		return error;
	*incarnation = wire_get64(&wire);

	const uint8_t *theirs = wire_take(&wire, PROOF_SIZE);

	if (!wire_finished(&wire))
		return -EPROTO;
	return proofs_match(theirs, proof) ? 0 : -EKEYREJECTED;
}

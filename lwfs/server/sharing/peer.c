#include "lwfs/server/sharing/peer.h"

#include <errno.h>

#include "core/random.h"
#include "core/setup/resolve.h"
#include "lwfs/client/dial.h"

void peer_hang_up(struct peer *peer)
{
	link_drop(&peer->link);
}

static int exchange(struct link *link, enum op op, struct wire *wire, struct waiter *waiter)
{
	const struct request request = {.op = op,
					.length = (size_t)(wire->end - wire->start),
					.data = wire->start,
					.data_length = (uint32_t)wire_used(wire)};
	uint8_t body[16];
	struct frame frame;
	int error = request_encode(&request, body, sizeof(body), &frame);

	error = error ?: link->ops->send(link, &frame, 1, waiter);
	error = error ?: link->ops->receive(link, &frame, waiter);
	if (error)
		return error;
	if (frame.type != op || frame.status > STATUS_MAX || frame.bulk_length > request.length)
		return -EPROTO;
	*wire = wire_over(wire->start, frame.bulk_length);
	return -(int)frame.status
		       ?: link->ops->receive_bulk(link, wire->start, frame.bulk_length, waiter);
}

static int introduce(struct peer *peer, const struct hello *hello, struct waiter *waiter)
{
	uint8_t message[CHALLENGE_SIZE + PROOF_SIZE], expected[PROOF_SIZE];
	struct wire wire = wire_over(message, sizeof(message));

	random_fill(message, CHALLENGE_SIZE);
	ticket_prove(peer->key, PROVER_CLIENT, hello->challenge, message, CHALLENGE_SIZE,
		     message + CHALLENGE_SIZE);
	ticket_prove(peer->key, PROVER_SERVER, hello->challenge, message, CHALLENGE_SIZE, expected);
	wire_take(&wire, sizeof(message));

	int error = exchange(peer->link, OP_PEER, &wire, waiter);

	if (!error && (wire_left(&wire) != PROOF_SIZE || !proofs_match(message, expected)))
		return -EKEYREJECTED;
	return error;
}

int peer_reach(struct peer *peer, uint64_t patience)
{
	struct address address;
	struct hello hello;

	if (peer->link)
		return 0;

	int error = host_resolve(peer->host, &address, NULL);
	struct waiter waiter = waiter_for(patience);

	error = error ?: dial(&address, false, &waiter, &peer->link, &hello);
	error = error ?: introduce(peer, &hello, &waiter);
	if (error)
		peer_hang_up(peer);
	return error;
}

int peer_call(struct peer *peer, enum op op, struct wire *wire, uint64_t patience)
{
	int error = peer_reach(peer, patience);
	struct waiter waiter = waiter_for(patience);

	error = error ?: exchange(peer->link, op, wire, &waiter);
	if (error)
		peer_hang_up(peer);
	return error;
}

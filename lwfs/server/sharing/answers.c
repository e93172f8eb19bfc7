/*
 * The messages about sharing, from clients and from other servers. They are no job's I/O, so they
 * are neither counted nor delayed. All may be repeated.
 */
#include <errno.h>

#include "lwfs/health.h"
#include "lwfs/placement.h"
#include "lwfs/server/internal.h"
#include "lwfs/server/sharing/internal.h"
#include "lwfs/server/stall.h"

/* A server is nearly full with less than one part in so many left. */
#define PARTS_OF_ROOM 20

/* What is given and what is answered lie in the same memory, one after the other in time. */
struct inquiry {
	struct server *server;
	struct sharing *sharing;
	struct connection *connection;
	struct request request;
	struct wire given, answer;
};

/* The caller sends a nonce of its own, and its proof. */
static int on_peer(struct inquiry *inquiry)
{
	struct connection *connection = inquiry->connection;
	const struct key *key = &inquiry->sharing->key;
	uint8_t nonce[CHALLENGE_SIZE], theirs[PROOF_SIZE], proof[PROOF_SIZE];

	wire_get(&inquiry->given, nonce, sizeof(nonce));
	wire_get(&inquiry->given, theirs, sizeof(theirs));
	ticket_prove(key, PROVER_CLIENT, connection->challenge, nonce, sizeof(nonce), proof);
	if (!wire_finished(&inquiry->given) || !proofs_match(theirs, proof))
		return -EKEYREJECTED;
	ticket_prove(key, PROVER_SERVER, connection->challenge, nonce, sizeof(nonce), proof);
	wire_put(&inquiry->answer, proof, sizeof(proof));
	inquiry->server->connection_count--;
	connection->is_peer = true;
	connection->login_deadline = 0;
	return 0;
}

static int on_confer(struct inquiry *inquiry)
{
	AUTO_FREE struct report *report = malloc(sizeof(*report));
	AUTO_FREE struct verdict *verdict = malloc(sizeof(*verdict));

	if (!report || !verdict)
		return -ENOMEM;
	code_report((struct codec){&inquiry->given, true}, report);
	if (!wire_finished(&inquiry->given))
		return -EINVAL;
	sharing_hear(inquiry->sharing, report, verdict);
	code_verdict((struct codec){&inquiry->answer, false}, verdict);
	return 0;
}

/* Storage that hangs holds one thread this way, and no more. */
static int on_probe(struct inquiry *inquiry)
{
	struct sharing *sharing = inquiry->sharing;
	struct fs_stats stats = {0};

	if (atomic_exchange(&sharing->is_measuring, true))
		return -EBUSY;

	int error = sharing->backend->measure(sharing->backend, &stats);

	sharing->is_measuring = false;
	wire_put32(&inquiry->answer,
		   stats.blocks_available < stats.blocks / PARTS_OF_ROOM ? AILMENT_FULL : 0);
	return error ? -EIO : 0;
}

/* Other users' own rules are not theirs to see. */
static int put_rules_for(struct inquiry *inquiry, uid_t uid)
{
	struct book *book = &inquiry->sharing->book;
	AUTO_RULES struct rules shown = {0};

	LOCKED(&book->mutex);
	shown.list = calloc(book->rules.count + 1, sizeof(*shown.list));
	if (!shown.list)
		return -ENOMEM;
	for (size_t i = 0; i < book->rules.count; i++)
		if (book->rules.list[i].subject.job[0] || book->rules.list[i].subject.uid == uid)
			shown.list[shown.count++] = book->rules.list[i];
	rules_put(&inquiry->answer, &shown);
	return 0;
}

static int amend(struct inquiry *inquiry)
{
	struct sharing *sharing = inquiry->sharing;
	AUTO_RULES struct rules more = {0};
	int error = rules_get(&inquiry->given, &more);

	if (error)
		return error == -EPROTO ? -EINVAL : error;
	if (sharing->own.uid == 0)
		error = credential_assume(&sharing->own);
	return error ?: book_amend(&sharing->book, &more, !inquiry->connection->is_peer);
}

static int on_rules(struct inquiry *inquiry)
{
	const struct server_channel *channel = inquiry->connection->channel;

	if (channel && !server_is_administrator(inquiry->server, channel->session))
		return wire_left(&inquiry->given)
			       ? -EPERM
			       : put_rules_for(inquiry, channel->session->credential.uid);

	int error = wire_left(&inquiry->given) ? amend(inquiry) : 0;

	sharing_put_rules(inquiry->sharing, &inquiry->answer);
	return error;
}

/* A job with no forwarders of its own keeps off those of others, if there are any left. */
static struct server_set common_forwarders(const struct book *book, size_t count)
{
	struct server_set set = {0};

	for (size_t i = 0; i < count; i++)
		server_set_add(&set, i);
	server_set_shun(&set, &book->assigned);
	return set;
}

static int on_placement(struct inquiry *inquiry)
{
	struct sharing *sharing = inquiry->sharing;
	const struct hostlist *servers = &lwfs_service(sharing->config)->servers;
	struct subject job = subject_of_job(inquiry->connection->channel->session->job);

	if (sharing->service != SERVICE_LWFS)
		return 0;

	LOCKED(&sharing->book.mutex);
	const struct rule *own = rules_find(&sharing->book.rules, &job, RULE_FORWARDERS);
	struct server_set allowed =
		own ? own->forwarders : common_forwarders(&sharing->book, servers->count);

	if (server_set_count(&allowed) == servers->count && !server_set_count(&sharing->ailing))
		return 0;
	for (size_t i = 0; i < servers->count; i++) {
		struct offer offer = {servers->hosts[i].name, servers->hosts[i].port,
				      own ? OFFER_OWN : 0};

		offer.flags |= server_set_has(&sharing->ailing, i) ? OFFER_AILING : 0;
		if (server_set_has(&allowed, i))
			code_offer((struct codec){&inquiry->answer, false}, &offer);
	}
	return 0;
}

static int dispatch(struct inquiry *inquiry)
{
	switch (inquiry->request.op) {
	case OP_PEER:
		return on_peer(inquiry);
	case OP_CONFER:
		return on_confer(inquiry);
	case OP_PLACEMENT:
		return on_placement(inquiry);
	case OP_RULES:
		return on_rules(inquiry);
	default:
		return on_probe(inquiry);
	}
}

static bool may_send(const struct connection *connection, const struct frame *frame)
{
	if (connection->channel)
		return frame->type == OP_PLACEMENT || frame->type == OP_RULES;
	if (connection->is_peer)
		return frame->type != OP_PLACEMENT && frame->type != OP_PEER;
	return frame->type == OP_PEER && frame->bulk_length == CHALLENGE_SIZE + PROOF_SIZE;
}

int serve_sharing(struct worker *worker, struct connection *connection, const struct frame *frame)
{
	struct payload *payload = &worker->payload;
	struct link *link = connection->link;
	struct stall stall = {.server = worker->server, .connection = connection};
	struct inquiry inquiry = {worker->server, worker->server->sharing, connection,
				  .request = {0}};

	if (!may_send(connection, frame) || request_decode(frame, &inquiry.request))
		return -EPROTO;
	payload_clear(payload);
	inquiry.given = wire_over(payload->memory, frame->bulk_length);
	inquiry.answer = wire_over(payload->memory, inquiry.request.length);

	int error = link->ops->receive_bulk(link, payload->memory, frame->bulk_length,
					    stall_begin(&stall));

	if (error)
		return error;

	int status = dispatch(&inquiry) ?: inquiry.answer.failed ? -EOVERFLOW : 0;
	struct frame reply = {.id = frame->id, .type = frame->type, .status = (uint32_t)-status};

	if (!status)
		payload_filled(payload, wire_used(&inquiry.answer));
	error = link->ops->reply(link, &reply, payload);
	return status == -EKEYREJECTED ? -ECONNREFUSED : error;
}

/* The server's side of the handshake, and the requests that need no login. */
#include <errno.h>

#include "core/munge_ticket.h"
#include "core/random.h"
#include "core/setup/log.h"
#include "lwfs/health.h"
#include "lwfs/server/internal.h"

/* Each handler returns the status for the client. Any status but 0 also ends the connection. */
static int on_hello(struct server *server, struct connection *connection, const struct frame *frame,
		    struct wire *answer)
{
	struct hello theirs;
	struct hello ours = {.version = PROTOCOL_VERSION};
	int error = hello_get(frame, &theirs);

	ours.features |= server->offers_verbs ? FEATURE_VERBS : 0;
	random_fill(connection->challenge, CHALLENGE_SIZE);
	memcpy(ours.challenge, connection->challenge, CHALLENGE_SIZE);
	memcpy(ours.boot_id, server->boot_id, sizeof(ours.boot_id));
	hello_put(answer, &ours);
	connection->greeted = !error;
	return error;
}

static int on_status(struct server *server, struct wire *answer)
{
	struct server_status status = {
		.requests = counter_total(&server->counters, COUNT_REQUESTS),
		.read_bytes = counter_total(&server->counters, COUNT_READ_BYTES),
		.write_bytes = counter_total(&server->counters, COUNT_WRITE_BYTES),
		.connections = server->connection_count,
		.delayed = server->throttle ? throttle_delayed(server->throttle) : 0,
		.ailments = server->sharing ? sharing_ailments(server->sharing) : 0,
	};

	status.ailments |= server->is_draining ? STATUS_DRAINING : 0;
	sessions_count(&server->sessions, &status);
	status_put(answer, &status);
	return 0;
}

/* Only a Unix socket has a peer, so the secret stays on this machine. */
static int on_ticket(struct server *server, struct link *link, struct wire *answer)
{
	struct credential credential;
	struct ticket ticket;
	int error = link->ops->peer(link, &credential);

	if (error)
		return error;
	ticket_issue(&server->issuer.key, &credential, time(NULL), &ticket);
	wire_put(answer, &ticket.secret, sizeof(ticket.secret));
	wire_put(answer, ticket.claim, ticket.claim_size);
	return 0;
}

/* munged decodes a ticket only for root, and this thread may last have acted as a user. */
static int read_claim(struct server *server, const struct login *login,
		      struct credential *credential, struct key *secret, struct problem *problem)
{
	static const struct credential root;
	bool needs_root = server->uid == 0 && claim_is_munge(login->claim, login->claim_size);

	return (needs_root ? credential_assume(&root) : 0)
		       ?: issuer_read(&server->issuer, login->claim, login->claim_size, credential,
				      secret, problem);
}

static int authenticate(struct server *server, struct connection *connection,
			const struct frame *frame, struct login *login,
			struct credential *credential, struct key *secret)
{
	struct wire wire = wire_over(frame->body, frame->body_length);
	struct problem cause = {"it is malformed"};
	uint8_t expected[PROOF_SIZE];
	int error = login_get(&wire, login);
	size_t signed_size = wire_used(&wire);
	const uint8_t *proof = wire_take(&wire, PROOF_SIZE);

	if (error || !wire_finished(&wire))
		return -EPROTO;

	bool is_munge = claim_is_munge(login->claim, login->claim_size);

	/* Only one who has its secret is told that a ticket of the cluster key has expired. */
	error = read_claim(server, login, credential, secret, &cause);
	if (!error || (error == -EKEYEXPIRED && !is_munge)) {
		ticket_prove(secret, PROVER_CLIENT, connection->challenge, frame->body, signed_size,
			     expected);
		if (proofs_match(proof, expected))
			return error;
		error = problem_set(&cause, -EKEYREJECTED,
				    is_munge ? "it is another's" : "its key is not this cluster's");
	}

	struct origin origin = origin_of_link(connection->link);

	log_complaint("refused the %s of %s: %s", is_munge ? "MUNGE credential" : "ticket",
		      origin_label(&origin).text, cause.text);
	return error;
}

static int on_login(struct server *server, struct connection *connection, const struct frame *frame,
		    struct wire *answer)
{
	struct credential credential;
	struct login login;
	struct key secret;
	uint8_t proof[PROOF_SIZE];
	struct origin origin = origin_of_link(connection->link);
	int error =
		limits_check_host(server->limits, &origin)
			?: authenticate(server, connection, frame, &login, &credential, &secret);

	if (error)
		return error;
	if (strcmp(login.export, server->export) != 0) {
		wire_put_string(answer, server->export);
		return -ENOENT;
	}
	if (server->uid != 0 && credential.uid != server->uid)
		return -EACCES;
	error = limits_log_in(server->limits, credential.uid, &connection->usage)
			?: channel_occupy(&server->sessions, &login, &credential, connection->link,
					  &connection->channel);
	if (error)
		return error;
	connection->login_deadline = 0;
	ticket_prove(&secret, PROVER_SERVER, connection->challenge, frame->body, frame->body_length,
		     proof);
	wire_put64(answer, connection->channel->incarnation);
	wire_put(answer, proof, sizeof(proof));
	return 0;
}

int serve_greeting(struct worker *worker, struct connection *connection, const struct frame *frame)
{
	struct server *server = worker->server;
	struct link *link = connection->link;
	uint8_t body[KEY_SIZE + TICKET_CLAIM_MAX];
	struct wire answer = wire_over(body, sizeof(body));
	int status = -EPROTO;

	if (frame->bulk_length)
		return -EPROTO;
	if (!connection->greeted)
		status = on_hello(server, connection, frame, &answer);
	else if (frame->type == OP_LOGIN)
		status = on_login(server, connection, frame, &answer);
	else if (frame->type == OP_STATUS)
		status = on_status(server, &answer);
	else if (frame->type == OP_TICKET)
		status = on_ticket(server, link, &answer);
	if (status == -EPROTO)
		return status;

	struct frame reply = {
		.id = frame->id,
		.type = frame->type,
		.status = (uint32_t)-status,
		.body = body,
		.body_length = (uint32_t)wire_used(&answer),
	};

	payload_clear(&worker->payload);

	int error = link->ops->reply(link, &reply, &worker->payload);

	return status ? -ECONNREFUSED : error;
}

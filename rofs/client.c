#include "rofs/client.h"

#include <errno.h>
#include <string.h>

#include "core/random.h"
#include "core/setup/issuer.h"
#include "core/setup/resolve.h"

/* A request that takes longer says so by news of its progress. */
#define REPLY_PATIENCE (300 * NS_PER_SECOND)

int client_explain(const struct client *client, int error, struct problem *problem)
{
	const char *server = client->server.text;

	if (error == -ECONNREFUSED)
		return problem_set(problem, error,
				   "nothing listens on %s; check the port, and that rofsd runs",
				   server);
	if (error == -ETIMEDOUT)
		return problem_set(problem, error,
				   "%s does not answer; check the host, the port and any firewall",
				   server);
	if (error == -EPROTO || error == -EMSGSIZE)
		return problem_set(problem, error, "%s is not a rofsd; check [rofs] servers",
				   server);
	if (error == -ECONNRESET || error == -EPIPE)
		return problem_set(problem, error,
				   "%s closed the connection; check its log, and [rofs] allow",
				   server);
	return error ? problem_set(problem, error, "can't reach %s: %s; check the network", server,
				   strerror(-error))
		     : 0;
}

int client_await(struct client *client, json_t **reply, struct problem *problem)
{
	for (;;) {
		json_auto_t *message = NULL;
		int error = message_receive(&client->channel, &message);
		json_int_t number = json_get_number(message, "errno");

		if (error)
			return client_explain(client, error, problem);
		if (number)
			return problem_set(problem,
					   number > 0 && number < 4096 ? (int)-number : -EIO, "%s",
					   json_get_text(message, "error") ?: "refused");
		if (!json_get_flag(message, "news")) {
			if (reply)
				*reply = json_incref(message);
			return 0;
		}
		if (client->on_news)
			client->on_news(message);
	}
}

int rofs_call(struct client *client, json_t *request, json_t **reply, struct problem *problem)
{
	int error = message_send(&client->channel, request);

	return error ? client_explain(client, error, problem)
		     : client_await(client, reply, problem);
}

static int greet(struct client *client, const struct address *address, uint64_t patience,
		 uint8_t challenge[CHALLENGE_SIZE], struct problem *problem)
{
	struct waiter waiter = waiter_for(patience);
	json_auto_t *reply = NULL;

	client->channel = (struct channel){NULL, patience, CHANNEL_MESSAGE_MAX};

	int error = link_connect(address, false, &waiter, &client->channel.link);

	if (error)
		return client_explain(client, error, problem);
	error = rofs_call(client,
			  json_pack("{s:s, s:i}", "op", "hello", "version", CONTROL_VERSION),
			  &reply, problem);
	if (!error && json_get_hex(reply, "challenge", challenge, CHALLENGE_SIZE) != CHALLENGE_SIZE)
		return client_explain(client, -EPROTO, problem);
	return error;
}

static int dial(struct client *client, const struct host *host, uint64_t patience,
		uint8_t challenge[CHALLENGE_SIZE], struct problem *problem)
{
	struct address address;

	client->server = host_label(host);
	return host_resolve(host, &address, problem)
		       ?: greet(client, &address, patience, challenge, problem);
}

/* The server proves itself too, since root's kernel will parse what it names. */
static int log_in(struct client *client, const struct identity *identity,
		  const uint8_t challenge[CHALLENGE_SIZE], struct problem *problem)
{
	const struct ticket *ticket = &identity->ticket;
	uint8_t nonce[CHALLENGE_SIZE], proof[PROOF_SIZE], theirs[PROOF_SIZE];
	json_auto_t *reply = NULL;

	random_fill(nonce, sizeof(nonce));
	ticket_prove(&ticket->secret, PROVER_CLIENT, challenge, nonce, sizeof(nonce), proof);

	int error = rofs_call(client,
			      json_pack("{s:s, s:b, s:o, s:o, s:o}", "op", "login", "peer",
					identity->kind == IDENTITY_PEER, "claim",
					json_hex(ticket->claim, ticket->claim_size), "nonce",
					json_hex(nonce, sizeof(nonce)), "proof",
					json_hex(proof, sizeof(proof))),
			      &reply, problem);

	ticket_prove(&ticket->secret, PROVER_SERVER, challenge, nonce, sizeof(nonce), proof);
	if (!error && (json_get_hex(reply, "proof", theirs, sizeof(theirs)) != sizeof(theirs) ||
		       !proofs_match(proof, theirs)))
		return problem_set(problem, -EKEYREJECTED,
				   "%s does not have the cluster's key; check [rofs] servers",
				   client->server.text);
	return error;
}

int client_open(struct client *client, const struct host *host, const struct identity *identity,
		struct problem *problem)
{
	uint8_t challenge[CHALLENGE_SIZE];
	int error = dial(client, host, CLIENT_PATIENCE, challenge, problem);

	if (!error && identity->kind != IDENTITY_NONE)
		error = log_in(client, identity, challenge, problem);
	client->channel.patience = REPLY_PATIENCE;
	return error;
}

void client_close(struct client *client)
{
	channel_close(&client->channel);
}

int client_open_any(struct client *client, const struct hostlist *servers, size_t first,
		    const struct identity *identity, struct problem *problem)
{
	int result = 0;

	for (size_t i = 0; i < servers->count; i++) {
		int error = client_open(client, &servers->hosts[(first + i) % servers->count],
					identity, i ? NULL : problem);

		if (!error)
			return 0;
		client_close(client);
		result = result ?: error;
	}
	return result;
}

int client_ask(const struct host *host, json_t *request, uint64_t timeout_ns, json_t **reply,
	       struct problem *problem)
{
	AUTO_CLIENT struct client client = {0};
	uint8_t challenge[CHALLENGE_SIZE];
	int error = dial(&client, host, timeout_ns, challenge, problem);

	if (!error)
		return rofs_call(&client, request, reply, problem);
	json_decref(request);
	return error;
}

int rofs_status(const struct host *host, uint64_t timeout_ns, json_t **report,
		struct problem *problem)
{
	return client_ask(host, json_pack("{s:s}", "op", "status"), timeout_ns, report, problem);
}

static bool fetch_ticket(const char *socket, struct ticket *ticket)
{
	AUTO_CLIENT struct client client = {0};
	json_auto_t *reply = NULL;
	uint8_t challenge[CHALLENGE_SIZE];
	struct address address;

	if (address_of_path(socket, &address) ||
	    greet(&client, &address, CLIENT_PATIENCE, challenge, NULL) ||
	    rofs_call(&client, json_pack("{s:s}", "op", "ticket"), &reply, NULL))
		return false;
	ssize_t size = json_get_hex(reply, "claim", ticket->claim, sizeof(ticket->claim));

	ticket->claim_size = (uint32_t)size;
	return size > 0 && json_get_hex(reply, "secret", &ticket->secret, KEY_SIZE) == KEY_SIZE;
}

int identity_of_self(const struct config *config, struct identity *identity,
		     struct problem *problem)
{
	bool has_key = geteuid() == 0 || euidaccess(config->cluster.key, R_OK) == 0;

	identity->kind = IDENTITY_USER;
	if (has_key)
		return ticket_of_self(&config->cluster, &identity->ticket, problem);
	for (size_t i = 0; i < config->rofs.service.servers.count; i++)
		if (fetch_ticket(server_socket_path(config, "rofsd", i).text, &identity->ticket))
			return 0;
	if (config->cluster.munge)
		return ticket_of_self(&config->cluster, &identity->ticket, problem);
	identity->kind = IDENTITY_NONE;
	return 0;
}

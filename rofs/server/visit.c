/* A control connection: its greeting, its login, and the way of each request to its handler. */
#include "rofs/server/visit.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "core/munge_ticket.h"
#include "core/random.h"
#include "core/setup/issuer.h"
#include "core/setup/output.h"
#include "core/stream.h"

#define NEWS_PERIOD (200 * NS_PER_MS)
#define STRANGER_PATIENCE (10 * NS_PER_SECOND)
#define REQUEST_MAX (64 * KIB)

bool visit_is_administrator(const struct visit *visit)
{
	return visit->standing == STANDING_USER &&
	       (visit->who.uid == 0 || visit->who.uid == visit->server->self.uid);
}

static int send_news(struct visit *visit, const char *kind, const char *format, va_list arguments)
{
	struct problem words;

	vsnprintf(words.text, sizeof(words.text), format, arguments);

	int error = message_send(&visit->channel, json_pack("{s:b, s:o}", "news", true, kind,
							    json_text(words.text)));

	return error ? problem_set(&visit->problem, -ECANCELED, "the caller has left") : 0;
}

int visit_progress(struct visit *visit, const char *format, ...)
{
	uint64_t now = clock_now();
	va_list arguments;

	if (!visit || now - visit->last_news < NEWS_PERIOD)
		return 0;
	visit->last_news = now;
	va_start(arguments, format);
	int error = send_news(visit, "progress", format, arguments);
	va_end(arguments);
	return error;
}

void visit_warn(struct visit *visit, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	send_news(visit, "warning", format, arguments);
	va_end(arguments);
}

int visit_malformed(struct visit *visit)
{
	return problem_set(&visit->problem, -EINVAL,
			   "rofsd cannot make sense of the request; run one version on all nodes");
}

static int on_hello(struct visit *visit)
{
	json_int_t version = json_get_number(visit->request, "version");

	if (version != CONTROL_VERSION)
		return problem_set(
			&visit->problem, -EPROTONOSUPPORT,
			"rofsd speaks version %d and this node version %lld; upgrade the "
			"older one",
			CONTROL_VERSION, version);
	json_object_set_new(visit->reply, "challenge", json_hex(visit->challenge, CHALLENGE_SIZE));
	return 0;
}

static int on_login(struct visit *visit)
{
	const struct server_role *role = visit->server->role;
	uint8_t claim[TICKET_CLAIM_MAX], nonce[CHALLENGE_SIZE], given[PROOF_SIZE],
		proof[PROOF_SIZE];
	ssize_t size = json_get_hex(visit->request, "claim", claim, sizeof(claim));
	bool is_peer = json_get_flag(visit->request, "peer");
	struct issuer issuer = issuer_with_key(&role->key, &role->config.cluster);
	struct problem cause;
	struct key secret;

	if (visit->standing != STANDING_NONE || size < 0 ||
	    json_get_hex(visit->request, "nonce", nonce, sizeof(nonce)) != sizeof(nonce) ||
	    json_get_hex(visit->request, "proof", given, sizeof(given)) != sizeof(given))
		return visit_malformed(visit);

	bool is_munge = claim_is_munge(claim, (size_t)size);

	if (is_peer)
		key_derive(&role->key, PEER_KEY_PURPOSE, &issuer.key);

	int error = is_peer && is_munge ? -EPROTO
					: issuer_read(&issuer, claim, (size_t)size, &visit->who,
						      &secret, &cause);

	if (error == -EPROTO)
		return visit_malformed(visit);
	if (error && is_munge)
		return problem_set(&visit->problem, error,
				   "rofsd-%ld refused this node's MUNGE credential: %s",
				   role->index, cause.text);
	ticket_prove(&secret, PROVER_CLIENT, visit->challenge, nonce, sizeof(nonce), proof);
	if (!proofs_match(given, proof))
		return problem_set(&visit->problem, -EKEYREJECTED,
				   "rofsd-%ld refused this node's key; copy the server's key here",
				   visit->server->role->index);
	if (error)
		return problem_set(
			&visit->problem, error,
			"the clock of rofsd-%ld is over %d minutes ahead of this node's; "
			"synchronise them",
			visit->server->role->index, TICKET_LIFETIME / 60);
	if (!is_peer && limits_log_in(visit->server->limits, visit->who.uid, visit->usage))
		return problem_set(&visit->problem, -EUSERS,
				   "rofsd-%ld has as many connections of yours as [rofs] "
				   "connections_per_user allows; try later",
				   role->index);
	visit->standing = is_peer ? STANDING_PEER : STANDING_USER;
	visit->channel.most = is_peer ? CHANNEL_MESSAGE_MAX : REQUEST_MAX;
	visit->channel.patience = 0;
	ticket_prove(&secret, PROVER_SERVER, visit->challenge, nonce, sizeof(nonce), proof);
	json_object_set_new(visit->reply, "proof", json_hex(proof, sizeof(proof)));
	return 0;
}

/* Only a Unix socket has a peer, so the secret stays on this machine. */
static int on_ticket(struct visit *visit)
{
	struct link *link = visit->channel.link;
	struct credential credential;
	struct ticket ticket;

	if (link->ops->peer(link, &credential))
		return visit_malformed(visit);
	ticket_issue(&visit->server->role->key, &credential, time(NULL), &ticket);
	json_object_set_new(visit->reply, "secret", json_hex(&ticket.secret, KEY_SIZE));
	json_object_set_new(visit->reply, "claim", json_hex(ticket.claim, ticket.claim_size));
	return 0;
}

static int on_status(struct visit *visit)
{
	struct server *server = visit->server;
	json_int_t images = 0, missing = 0;
	size_t count;
	struct copy *copies = store_list(server->store, &count);

	for (size_t i = 0; copies && i < count; i++) {
		images += copies[i].image.state != IMAGE_REMOVED && copies[i].is_whole;
		missing += copies[i].image.state != IMAGE_REMOVED && !copies[i].is_whole;
	}
	free(copies);

	LOCKED(&server->lock);
	return json_object_update_new(
		visit->reply,
		json_pack(
			"{s:I, s:I, s:i, s:i, s:i, s:I, s:I}", "requests",
			(json_int_t)counter_total(&server->counters, COUNT_REQUESTS), "read_bytes",
			(json_int_t)counter_total(&server->counters, COUNT_READ_BYTES),
			"write_bytes", 0, "connections", (int)server->connection_count, "sessions",
			(int)server->sessions, "images", images, "missing_images", missing));
}

/* Whether a login to a version would find it here. Its id is no secret: it is in the target's name.
 */
static int on_probe(struct visit *visit)
{
	const char *id = json_get_text(visit->request, "id");
	struct copy copy;

	if (!id || !store_get(visit->server->store, id, &copy) || !copy.is_whole ||
	    copy.image.state != IMAGE_PUBLISHED)
		return problem_set(&visit->problem, -ENOENT, "rofsd-%ld has no whole copy of it",
				   visit->server->role->index);
	return 0;
}

#define ANYONE (~0U)
#define USERS (1U << STANDING_USER)
#define PEERS (1U << STANDING_PEER)

static const struct operation {
	const char *name;
	handler *handle;
	unsigned standings;
} operations[] = {
	{"login", on_login, ANYONE},
	{"ticket", on_ticket, ANYONE},
	{"status", on_status, ANYONE},
	{"probe", on_probe, ANYONE},
	{"list", on_list, ANYONE},
	{"find", on_find, ANYONE},
	{"build", on_build, USERS},
	{"publish", on_publish, USERS},
	{"share", on_share, USERS},
	{"remove", on_remove, USERS},
	{"verify", on_verify, USERS | PEERS},
	{"records", on_records, PEERS},
	{"offer", on_offer, PEERS},
	{"fetch", on_fetch, PEERS},
	{"fence", on_fence, PEERS},
};

static int dispatch(struct visit *visit)
{
	const char *name = json_get_text(visit->request, "op") ?: "";

	for (size_t i = 0; i < ARRAY_SIZE(operations); i++) {
		if (strcmp(name, operations[i].name) != 0)
			continue;
		if (operations[i].standings & 1U << visit->standing)
			return operations[i].handle(visit);
		return problem_set(
			&visit->problem, -EACCES,
			"rofsd cannot tell who you are on this node; run this where a "
			"rofsd runs, or as the owner of the cluster's key, or set munge = yes");
	}
	return visit_malformed(visit);
}

/* Returns the handler's error, or the channel's. */
static int answer(struct visit *visit, handler *handle, bool *is_broken)
{
	json_auto_t *request = NULL;
	json_auto_t *reply = json_object();

	*is_broken = message_receive(&visit->channel, &request);
	if (*is_broken)
		return -EPROTO;
	visit->request = request;
	visit->reply = reply;
	visit->last_news = clock_now();
	problem_set(&visit->problem, 0, "rofsd is out of memory");

	int error = handle(visit);

	*is_broken = message_send(&visit->channel,
				  error ? json_pack("{s:i, s:o}", "errno", -error, "error",
						    json_text(visit->problem.text))
					: json_incref(reply));
	return error;
}

void serve_control(struct server *server, int socket, struct usage **usage)
{
	struct visit visit = {
		.server = server,
		.usage = usage,
		.channel = {.patience = STRANGER_PATIENCE, .most = REQUEST_MAX},
	};
	bool is_broken;

	if (socket < 0 || fcntl(socket, F_SETFL, O_NONBLOCK) ||
	    stream_link_new(socket, 0, &visit.channel.link))
		return;
	random_fill(visit.challenge, CHALLENGE_SIZE);
	if (!answer(&visit, on_hello, &is_broken))
		while (!is_broken)
			answer(&visit, dispatch, &is_broken);
	channel_close(&visit.channel);
}

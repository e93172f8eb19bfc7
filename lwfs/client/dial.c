#include "lwfs/client/dial.h"

#include <errno.h>
#include <stdatomic.h>

#include "core/guest.h"
#include "core/random.h"
#include "core/verbs/verbs.h"

/* With TRANSPORT_AUTO: how long verbs may take, and how long they rest after they failed. */
#define UPGRADE_LIMIT (3 * NS_PER_SECOND)
#define UPGRADE_PAUSE (60 * NS_PER_SECOND)

/* Of the servers that share one of these, it tells of the last that failed. */
static struct setback {
	_Atomic uint64_t server, until;
	atomic_int error;
} setbacks[61];

static atomic_bool last_is_verbs;
static atomic_int last_verbs_error;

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

static int greet(const struct address *address, bool guest, struct waiter *waiter,
		 struct link **link, struct hello *hello)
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
	if (error)
		link_drop(link);
	return error;
}

static uint64_t digest_of(const struct address *address)
{
	const uint8_t *bytes = (const uint8_t *)&address->socket;
	uint64_t digest = 0;

	for (size_t i = 0; i < address->length; i++)
		digest = digest * 257 + bytes[i];
	return digest;
}

/* Puts verbs in the place of the socket, or else leaves it the time to log in. */
static int upgrade(struct address address, bool guest, struct waiter *waiter, struct link **link,
		   struct hello *hello)
{
	uint64_t server = digest_of(&address);
	struct setback *setback = &setbacks[server % ARRAY_SIZE(setbacks)];
	uint64_t deadline = waiter->deadline;
	struct hello second;
	struct link *better;
	bool rests = setback->server == server && clock_now() < setback->until;
	int error = rests ? setback->error : verbs_prepare(guest);
	uint64_t now = clock_now();

	if (error || (deadline && now >= deadline))
		return error ?: -ETIMEDOUT;
	address.transport = TRANSPORT_VERBS;
	waiter->deadline = now + min(UPGRADE_LIMIT, deadline ? (deadline - now) / 2 : UINT64_MAX);
	error = greet(&address, guest, waiter, &better, &second);
	waiter->deadline = deadline;
	if (error && error != -EINTR) {
		setback->error = error = error == -ETIMEDOUT ? VERBS_NO_ANSWER : error;
		setback->server = server;
		setback->until = clock_now() + UPGRADE_PAUSE;
	}
	if (error)
		return error;
	(*link)->ops->close(*link);
	*link = better;
	*hello = second;
	return 0;
}

int dial(const struct address *address, bool guest, struct waiter *waiter, struct link **link,
	 struct hello *hello)
{
	int error = greet(address, guest, waiter, link, hello);

	if (error || address->transport != TRANSPORT_AUTO || !(hello->features & FEATURE_VERBS) ||
	    address->socket.ss_family == AF_UNIX || address_is_loopback(address))
		return error;
	error = upgrade(*address, guest, waiter, link, hello);
	(*link)->verbs_error = error;
	return 0;
}

bool link_is_stopgap(const struct link *link)
{
	return link->verbs_error == VERBS_NOT_NOW && guest_may_allocate();
}

const char *why_not_verbs(int error)
{
	if (!error || error == VERBS_NOT_NOW)
		return NULL;
	return verbs_explain(error == -ETIMEDOUT ? VERBS_NO_ANSWER : error)
		       ?: strerrordesc_np(-error);
}

struct transport_report transport_of(const struct link *link)
{
	bool is_verbs = link ? link->is_verbs : last_is_verbs;

	return (struct transport_report){
		transport_name(is_verbs ? TRANSPORT_VERBS : TRANSPORT_TCP),
		why_not_verbs(link ? link->verbs_error : last_verbs_error),
	};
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
	last_is_verbs = link->is_verbs;
	last_verbs_error = link->verbs_error;

	const uint8_t *theirs = wire_take(&wire, PROOF_SIZE);

	if (!wire_finished(&wire))
		return -EPROTO;
	return proofs_match(theirs, proof) ? 0 : -EKEYREJECTED;
}

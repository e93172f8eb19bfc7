#include "core/munge_ticket.h"

#include <errno.h>

#include "core/wire.h"

bool claim_is_munge(const void *claim, size_t size)
{
	struct wire wire = wire_over(claim, size);

	return wire_get32(&wire) == CLAIM_BY_MUNGE;
}

#ifdef HAVE_MUNGE

#include <dlfcn.h>
#include <grp.h>
#include <limits.h>
#include <munge.h>
#include <pwd.h>
#include <sodium.h>

#include "core/random.h"

#define LIBRARY "libmunge.so.2"

/* It leads the payload, so that what root encodes for another program can't pass for a ticket. */
static const char purpose[16] = "Spillway ticket";

#define PAYLOAD_SIZE (sizeof(purpose) + KEY_SIZE + CREDENTIAL_WIRE_MAX)

static struct {
	__typeof__(munge_ctx_create) *ctx_create;
	__typeof__(munge_ctx_destroy) *ctx_destroy;
	__typeof__(munge_ctx_set) *ctx_set;
	__typeof__(munge_ctx_get) *ctx_get;
	__typeof__(munge_ctx_strerror) *ctx_strerror;
	__typeof__(munge_encode) *encode;
	__typeof__(munge_decode) *decode;
	bool is_loaded;
} munge;

#define FIND(name) (munge.name = dlsym(library, "munge_" #name))

static void load(void)
{
	void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);

	munge.is_loaded = library && FIND(ctx_create) && FIND(ctx_destroy) && FIND(ctx_set) &&
			  FIND(ctx_get) && FIND(ctx_strerror) && FIND(encode) && FIND(decode);
}

static void context_end(munge_ctx_t *context)
{
	if (*context)
		munge.ctx_destroy(*context);
}

#define AUTO_CONTEXT __attribute__((cleanup(context_end)))

static int context_start(const char *socket, munge_ctx_t *context, struct problem *problem)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load);
	if (!munge.is_loaded)
		return problem_set(problem, -ENOKEY, "cannot load " LIBRARY "; install MUNGE");
	*context = munge.ctx_create();
	if (!*context || (socket && munge.ctx_set(*context, MUNGE_OPT_SOCKET, socket)))
		return problem_set(problem, -ENOMEM, "out of memory");
	return 0;
}

static int explain_silence(munge_ctx_t context, struct problem *problem)
{
	return problem_set(problem, -ENOKEY,
			   "MUNGE says: %s; start munged, or check [cluster] munge_socket",
			   munge.ctx_strerror(context) ?: "error");
}

int munge_ticket_issue(const char *socket, const struct credential *credential,
		       struct ticket *ticket, struct problem *problem)
{
	AUTO_CONTEXT munge_ctx_t context = NULL;
	AUTO_FREE char *encoded = NULL;
	int error = context_start(socket, &context, problem);

	if (error)
		return error;

	/* The claim's room serves for the payload first, which spares a small stack. */
	struct wire wire = wire_over(ticket->claim, PAYLOAD_SIZE);

	random_fill(&ticket->secret, sizeof(ticket->secret));
	wire_put(&wire, purpose, sizeof(purpose));
	wire_put(&wire, &ticket->secret, sizeof(ticket->secret));
	credential_put(&wire, credential);
	if (munge.ctx_set(context, MUNGE_OPT_UID_RESTRICTION, (uid_t)0) ||
	    munge.ctx_set(context, MUNGE_OPT_TTL, TICKET_LIFETIME) ||
	    munge.encode(&encoded, context, ticket->claim, (int)wire_used(&wire)))
		return explain_silence(context, problem);
	wire = wire_over(ticket->claim, sizeof(ticket->claim));
	wire_put32(&wire, CLAIM_BY_MUNGE);
	wire_put_string(&wire, encoded);
	ticket->claim_size = (uint32_t)wire_used(&wire);
	return wire.failed ? problem_set(problem, -ENOKEY, "MUNGE's credential is too long") : 0;
}

/* Returns how many there are. A user whom the name service doesn't know has none. */
static int groups_by_name(uid_t uid, gid_t gid, gid_t groups[NGROUPS_MAX])
{
	struct passwd entry, *found;
	char texts[4 * KIB];
	int count = NGROUPS_MAX;

	if (getpwuid_r(uid, &entry, texts, sizeof(texts), &found) || !found) {
		groups[0] = gid;
		return 1;
	}
	getgrouplist(entry.pw_name, entry.pw_gid, groups, &count);
	return min(count, NGROUPS_MAX);
}

static int keep_confirmed_groups(struct credential *credential)
{
	AUTO_FREE gid_t *known = malloc(NGROUPS_MAX * sizeof(gid_t));
	uint32_t kept = 0;

	if (!known)
		return -ENOMEM;

	int count = groups_by_name(credential->uid, credential->gid, known);

	for (uint32_t i = 0; i < credential->group_count; i++) {
		bool is_confirmed = credential->groups[i] == credential->gid;

		for (int k = 0; k < count && !is_confirmed; k++)
			is_confirmed = known[k] == credential->groups[i];
		if (is_confirmed)
			credential->groups[kept++] = credential->groups[i];
	}
	credential->group_count = kept;
	return 0;
}

static int read_payload(struct wire wire, uid_t uid, gid_t gid, struct credential *credential,
			struct key *secret, struct problem *problem)
{
	const void *lead = wire_take(&wire, sizeof(purpose));

	wire_get(&wire, secret, sizeof(*secret));
	if (credential_get(&wire, credential) || !wire_finished(&wire) ||
	    memcmp(lead, purpose, sizeof(purpose)) != 0)
		return problem_set(problem, -EKEYREJECTED, "user %u made it for another purpose",
				   uid);
	if (uid == 0)
		return 0;
	if (credential->uid != uid || credential->gid != gid)
		return problem_set(problem, -EKEYREJECTED, "%u:%u made it, and claims to be %u:%u",
				   uid, gid, credential->uid, credential->gid);
	return credential->group_count ? keep_confirmed_groups(credential) : 0;
}

int munge_ticket_read(const char *socket, const void *claim, size_t size,
		      struct credential *credential, struct key *secret, struct problem *problem)
{
	struct wire wire = wire_over(claim, size);
	const char *encoded = wire_get32(&wire) == CLAIM_BY_MUNGE ? wire_get_string(&wire) : NULL;
	AUTO_CONTEXT munge_ctx_t context = NULL;
	AUTO_FREE void *payload = NULL;
	uid_t uid, reader = (uid_t)-1;
	gid_t gid;
	int length = 0;

	if (!encoded || !wire_finished(&wire) || size > TICKET_CLAIM_MAX)
		return -EPROTO;

	int error = context_start(socket, &context, problem);

	if (error)
		return error;

	munge_err_t verdict = munge.decode(encoded, context, &payload, &length, &uid, &gid);

	if (verdict == EMUNGE_SOCKET)
		return explain_silence(context, problem);
	/* A ticket serves many logins. It is the challenge that defeats a replay. */
	if (verdict != EMUNGE_SUCCESS && verdict != EMUNGE_CRED_REPLAYED)
		return problem_set(problem,
				   verdict == EMUNGE_CRED_EXPIRED ? -EKEYEXPIRED : -EKEYREJECTED,
				   "MUNGE says: %s", munge.ctx_strerror(context) ?: "error");
	if (munge.ctx_get(context, MUNGE_OPT_UID_RESTRICTION, &reader) || reader != 0)
		return problem_set(problem, -EKEYREJECTED, "any user could read its secret");
	error = read_payload(wire_over(payload, (size_t)length), uid, gid, credential, secret,
			     problem);
	sodium_memzero(payload, (size_t)length);
	return error;
}

#else

static int explain_absence(struct problem *problem)
{
	return problem_set(problem, -ENOKEY,
			   "this build has no MUNGE; build it with -Dmunge=enabled");
}

int munge_ticket_issue(UNUSED const char *socket, UNUSED const struct credential *credential,
		       UNUSED struct ticket *ticket, struct problem *problem)
{
	return explain_absence(problem);
}

int munge_ticket_read(UNUSED const char *socket, UNUSED const void *claim, UNUSED size_t size,
		      UNUSED struct credential *credential, UNUSED struct key *secret,
		      struct problem *problem)
{
	return explain_absence(problem);
}

#endif

#include "core/ticket.h"

#include <errno.h>
#include <sodium.h>

/* `domain` keeps a MAC made for one use from passing for another. */
static void mac(const struct key *key, uint8_t domain, const uint8_t *challenge,
		const void *message, size_t size, uint8_t result[PROOF_SIZE])
{
	crypto_auth_hmacsha256_state state;

	crypto_auth_hmacsha256_init(&state, key->bytes, KEY_SIZE);
	crypto_auth_hmacsha256_update(&state, &domain, 1);
	if (challenge)
		crypto_auth_hmacsha256_update(&state, challenge, CHALLENGE_SIZE);
	crypto_auth_hmacsha256_update(&state, message, size);
	crypto_auth_hmacsha256_final(&state, result);
}

void key_derive(const struct key *key, const char *purpose, struct key *derived)
{
	mac(key, 'k', NULL, purpose, strlen(purpose), derived->bytes);
}

void credential_put(struct wire *wire, const struct credential *credential)
{
	wire_put32(wire, credential->uid);
	wire_put32(wire, credential->gid);
	wire_put32(wire, credential->group_count);
	for (uint32_t i = 0; i < credential->group_count; i++)
		wire_put32(wire, credential->groups[i]);
}

int credential_get(struct wire *wire, struct credential *credential)
{
	credential->uid = wire_get32(wire);
	credential->gid = wire_get32(wire);
	credential->group_count = wire_get32(wire);
	if (credential->group_count > CREDENTIAL_GROUPS_MAX)
		return -EPROTO;
	for (uint32_t i = 0; i < credential->group_count; i++)
		credential->groups[i] = wire_get32(wire);
	/* To setresuid, -1 means "stay root". */
	if (wire->failed || credential->uid == (uid_t)-1 || credential->gid == (gid_t)-1)
		return -EPROTO;
	return 0;
}

void ticket_issue(const struct key *cluster_key, const struct credential *credential, int64_t now,
		  struct ticket *ticket)
{
	struct wire wire = wire_over(ticket->claim, sizeof(ticket->claim));

	wire_put32(&wire, CLAIM_BY_KEY);
	wire_put64(&wire, (uint64_t)(now + TICKET_LIFETIME));
	credential_put(&wire, credential);
	ticket->claim_size = (uint32_t)wire_used(&wire);
	mac(cluster_key, 't', NULL, ticket->claim, ticket->claim_size, ticket->secret.bytes);
}

int ticket_read(const struct key *cluster_key, const void *claim, size_t size, int64_t now,
		struct credential *credential, struct key *secret)
{
	struct wire wire = wire_over(claim, size);
	uint32_t version = wire_get32(&wire);
	int64_t expires = (int64_t)wire_get64(&wire);

	if (version != CLAIM_BY_KEY || credential_get(&wire, credential) || !wire_finished(&wire))
		return -EPROTO;
	mac(cluster_key, 't', NULL, claim, size, secret->bytes);
	return now > expires ? -EKEYEXPIRED : 0;
}

void ticket_prove(const struct key *secret, enum prover prover,
		  const uint8_t challenge[CHALLENGE_SIZE], const void *message, size_t size,
		  uint8_t proof[PROOF_SIZE])
{
	mac(secret, (uint8_t)prover, challenge, message, size, proof);
}

bool proofs_match(const uint8_t a[PROOF_SIZE], const uint8_t b[PROOF_SIZE])
{
	return crypto_verify_32(a, b) == 0;
}

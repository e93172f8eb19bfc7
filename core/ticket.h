/*
 * A ticket says who its holder is. Whoever has the cluster key issues one, to a user that the
 * kernel named. Its claim is public. Its secret is the claim's MAC under the cluster key, so any
 * server can derive it, and it never crosses the network: the holder only answers challenges.
 */
#pragma once

#include "core/credential.h"
#include "core/key.h"
#include "core/wire.h"

/* A claim starts with one of these, as a u32. */
#define CLAIM_BY_KEY 1
#define CLAIM_BY_MUNGE 2 /* see core/munge_ticket.h */

#define CREDENTIAL_WIRE_MAX (12 + 4 * CREDENTIAL_GROUPS_MAX)
#define TICKET_CLAIM_MAX 6144 /* MUNGE's, which is in base64, is the longer */
#define TICKET_LIFETIME 600   /* seconds; it matters only at login */
#define CHALLENGE_SIZE 32
#define PROOF_SIZE 32

struct ticket {
	struct key secret;
	uint32_t claim_size;
	uint8_t claim[TICKET_CLAIM_MAX];
};

void credential_put(struct wire *wire, const struct credential *credential);

/* Gives -EPROTO for one that nobody can have. */
int credential_get(struct wire *wire, struct credential *credential);

/* Times are in seconds since the epoch. */
void ticket_issue(const struct key *cluster_key, const struct credential *credential, int64_t now,
		  struct ticket *ticket);

/*
 * Reads a claim and derives its secret. Gives -EPROTO or -EKEYEXPIRED. Nothing is known of the
 * sender until it has proved that it has the same secret.
 */
int ticket_read(const struct key *cluster_key, const void *claim, size_t size, int64_t now,
		struct credential *credential, struct key *secret);

/* A proof binds `message` to the challenge and to the side that speaks. */
enum prover {
	PROVER_CLIENT = 'c',
	PROVER_SERVER = 's',
};

void ticket_prove(const struct key *secret, enum prover prover,
		  const uint8_t challenge[CHALLENGE_SIZE], const void *message, size_t size,
		  uint8_t proof[PROOF_SIZE]);
bool proofs_match(const uint8_t a[PROOF_SIZE], const uint8_t b[PROOF_SIZE]);

/* An independent key for another purpose. */
void key_derive(const struct key *key, const char *purpose, struct key *derived);

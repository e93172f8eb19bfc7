#include <errno.h>

#include "core/ticket.h"
#include "tests/unit/unit.h"

#define NOW 1700000000

static const struct key cluster_key = {{1, 2, 3}};

static int verdict_on(const struct credential *credential, int64_t now)
{
	struct credential named;
	struct ticket ticket;
	struct key secret;

	ticket_issue(&cluster_key, credential, NOW, &ticket);
	return ticket_read(&cluster_key, ticket.claim, ticket.claim_size, now, &named, &secret);
}

static void only_the_claim_as_issued_gives_the_secret(void **state UNUSED)
{
	static const uint32_t group_counts[] = {0, 1, 2, 16, CREDENTIAL_GROUPS_MAX};
	struct dice dice = dice_start();

	for (int round = 0; round < 2000; round++) {
		struct credential sent = {
			.uid = (uid_t)dice_number(&dice, 31),
			.gid = (gid_t)dice_number(&dice, 31),
			.group_count = dice_pick(&dice, group_counts),
		};
		struct credential named;
		struct ticket ticket;
		struct key secret;

		dice_fill(&dice, sent.groups, sent.group_count * sizeof(gid_t));
		ticket_issue(&cluster_key, &sent, NOW, &ticket);

		uint32_t size = ticket.claim_size;

		assert_int_equal(
			ticket_read(&cluster_key, ticket.claim, size, NOW, &named, &secret), 0);
		assert_true(credential_equal(&named, &sent));
		assert_memory_equal(&secret, &ticket.secret, KEY_SIZE);

		AUTO_FREE uint8_t *damaged = dice_damage(&dice, ticket.claim, &size);
		int error = ticket_read(&cluster_key, damaged, size, NOW, &named, &secret);

		if (!error &&
		    (size < ticket.claim_size || memcmp(damaged, ticket.claim, size) != 0))
			assert_memory_not_equal(&secret, &ticket.secret, KEY_SIZE);
	}
}

static void ticket_lasts_for_its_lifetime(void **state UNUSED)
{
	const struct credential root = {0};

	assert_int_equal(verdict_on(&root, NOW + TICKET_LIFETIME), 0);
	assert_int_equal(verdict_on(&root, NOW + TICKET_LIFETIME + 1), -EKEYEXPIRED);
}

static void id_that_would_leave_the_server_root_is_refused(void **state UNUSED)
{
	assert_int_equal(verdict_on(&(struct credential){.uid = (uid_t)-1}, NOW), -EPROTO);
	assert_int_equal(verdict_on(&(struct credential){.gid = (gid_t)-1}, NOW), -EPROTO);
}

static void proof_is_bound_to_secret_side_challenge_and_message(void **state UNUSED)
{
	const uint8_t challenge[CHALLENGE_SIZE] = {0};
	const uint8_t other_challenge[CHALLENGE_SIZE] = {[CHALLENGE_SIZE - 1] = 1};
	uint8_t proofs[6][PROOF_SIZE];
	struct key derived;

	key_derive(&cluster_key, "other", &derived);
	ticket_prove(&cluster_key, PROVER_CLIENT, challenge, "ab", 2, proofs[0]);
	ticket_prove(&cluster_key, PROVER_CLIENT, challenge, "ab", 2, proofs[1]);
	ticket_prove(&derived, PROVER_CLIENT, challenge, "ab", 2, proofs[2]);
	ticket_prove(&cluster_key, PROVER_SERVER, challenge, "ab", 2, proofs[3]);
	ticket_prove(&cluster_key, PROVER_CLIENT, other_challenge, "ab", 2, proofs[4]);
	ticket_prove(&cluster_key, PROVER_CLIENT, challenge, "ac", 2, proofs[5]);
	for (size_t i = 1; i < ARRAY_SIZE(proofs); i++)
		assert_int_equal(proofs_match(proofs[0], proofs[i]), i == 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_the_claim_as_issued_gives_the_secret),
		cmocka_unit_test(ticket_lasts_for_its_lifetime),
		cmocka_unit_test(id_that_would_leave_the_server_root_is_refused),
		cmocka_unit_test(proof_is_bound_to_secret_side_challenge_and_message),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Making tickets and checking them: by the cluster key, or where that can't be read, by MUNGE. */
#pragma once

#include "core/setup/config.h"
#include "core/ticket.h"

/* The strings are the config's. */
struct issuer {
	bool has_key;
	struct key key;
	const char *key_path;
	bool has_munge;
	const char *munge_socket;
};

/* `key_path` is NULL for the config's. It reads the key, and leaves MUNGE alone. */
int issuer_open(struct issuer *issuer, const struct cluster_config *cluster, const char *key_path,
		struct problem *problem);

/* A server's, which always has the key. */
struct issuer issuer_with_key(const struct key *key, const struct cluster_config *cluster);

int issuer_issue(const struct issuer *issuer, const struct credential *credential,
		 struct ticket *ticket, struct problem *problem);

/* Both steps. Only root and holders of the key get a good ticket for another user. */
int ticket_of_user(const struct cluster_config *cluster, const struct credential *user,
		   struct ticket *ticket, struct problem *problem);

/* The same for the calling thread's user, or whom the config acts for. */
int ticket_of_self(const struct cluster_config *cluster, struct ticket *ticket,
		   struct problem *problem);

/*
 * As ticket_read(), for either kind. For MUNGE's the thread must act as root, and `problem` tells
 * the cause of -EKEYREJECTED, or of -ENOKEY if munged does not answer.
 */
int issuer_read(const struct issuer *issuer, const void *claim, size_t size,
		struct credential *credential, struct key *secret, struct problem *problem);

/* Puts into words that `server` answered this issuer's ticket with -EKEYREJECTED. */
int issuer_explain_refusal(const struct issuer *issuer, const char *server,
			   struct problem *problem);

/* The same for a ticket from ticket_of_self(). */
int explain_refused_ticket(const struct cluster_config *cluster, const char *server,
			   struct problem *problem);

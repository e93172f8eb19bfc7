#include "core/setup/issuer.h"

#include <errno.h>
#include <sodium.h>

#include "core/munge_ticket.h"
#include "core/setup/keyfile.h"

static struct issuer issuer_of(const struct cluster_config *cluster)
{
	return (struct issuer){
		.key_path = cluster->key,
		.has_munge = cluster->munge,
		.munge_socket = cluster->munge_socket,
	};
}

int issuer_open(struct issuer *issuer, const struct cluster_config *cluster, const char *key_path,
		struct problem *problem)
{
	*issuer = issuer_of(cluster);
	issuer->key_path = key_path ?: cluster->key;

	int error = keyfile_load(issuer->key_path, &issuer->key, problem);

	issuer->has_key = !error;
	return cluster->munge && !key_path && (error == -ENOENT || error == -EACCES) ? 0 : error;
}

struct issuer issuer_with_key(const struct key *key, const struct cluster_config *cluster)
{
	struct issuer issuer = issuer_of(cluster);

	issuer.has_key = true;
	issuer.key = *key;
	return issuer;
}

int issuer_issue(const struct issuer *issuer, const struct credential *credential,
		 struct ticket *ticket, struct problem *problem)
{
	if (!issuer->has_key)
		return munge_ticket_issue(issuer->munge_socket, credential, ticket, problem);
	ticket_issue(&issuer->key, credential, time(NULL), ticket);
	return 0;
}

int ticket_of_user(const struct cluster_config *cluster, const struct credential *user,
		   struct ticket *ticket, struct problem *problem)
{
	struct issuer issuer;
	int error = issuer_open(&issuer, cluster, NULL, problem)
			    ?: issuer_issue(&issuer, user, ticket, problem);

	sodium_memzero(&issuer.key, sizeof(issuer.key));
	return error;
}

int ticket_of_self(const struct cluster_config *cluster, struct ticket *ticket,
		   struct problem *problem)
{
	struct credential self;
	int error = credential_of_self(&self);

	if (error)
		return problem_set(problem, error, "cannot list your groups: %s", strerror(-error));
	return ticket_of_user(cluster, cluster->acts_for ?: &self, ticket, problem);
}

int issuer_read(const struct issuer *issuer, const void *claim, size_t size,
		struct credential *credential, struct key *secret, struct problem *problem)
{
	if (!claim_is_munge(claim, size))
		return ticket_read(&issuer->key, claim, size, time(NULL), credential, secret);
	if (!issuer->has_munge)
		return problem_set(problem, -EKEYREJECTED, "[cluster] munge is not set here");
	return munge_ticket_read(issuer->munge_socket, claim, size, credential, secret, problem);
}

int issuer_explain_refusal(const struct issuer *issuer, const char *server, struct problem *problem)
{
	if (issuer->has_key || !issuer->has_munge)
		return problem_set(problem, -EKEYREJECTED,
				   "%s refused the key in %s; copy the server's key to this node",
				   server, issuer->key_path);
	return problem_set(problem, -EKEYREJECTED,
			   "%s refused this node's MUNGE credential; it must run as root, with "
			   "munge = yes and the same MUNGE key, and its log says more",
			   server);
}

int explain_refused_ticket(const struct cluster_config *cluster, const char *server,
			   struct problem *problem)
{
	struct issuer issuer = issuer_of(cluster);

	issuer.has_key = euidaccess(cluster->key, R_OK) == 0;
	return issuer_explain_refusal(&issuer, server, problem);
}

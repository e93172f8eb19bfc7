/*
 * Tickets that MUNGE vouches for, on nodes that lack the cluster key. The claim is a MUNGE
 * credential that only root can decode, with a random secret inside. Its holder answers challenges
 * with that secret, as with any ticket, so a claim that was overheard is of no use.
 *
 * libmunge is loaded by the first call. Both give -ENOKEY if it or munged is missing.
 */
#pragma once

#include "core/problem.h"
#include "core/ticket.h"

/* `socket` is munged's, or NULL for the usual one. Only root can name a user other than itself. */
int munge_ticket_issue(const char *socket, const struct credential *credential,
		       struct ticket *ticket, struct problem *problem);

bool claim_is_munge(const void *claim, size_t size);

/*
 * As ticket_read(), on a thread that acts as root; also gives -EKEYREJECTED. MUNGE knows only a uid
 * and a gid, so of the groups that a user claims, those count that the name service here confirms.
 */
int munge_ticket_read(const char *socket, const void *claim, size_t size,
		      struct credential *credential, struct key *secret, struct problem *problem);

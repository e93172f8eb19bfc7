/*
 * A server on this node may lend the descriptor of the plain file that has an open's content. The
 * borrower reads and writes that itself, but only for LOAN_TIME after it last asked, and only as
 * many bytes as it was allowed. So a server that stops lending soon has the file to itself again.
 */
#pragma once

#include "lwfs/client/client.h"

/* Starts zeroed. All but loan_transfer() and loan_leave() need its owner's mutex. */
struct loan {
	int fd;
	off_t mark; /* the offset of `fd`, by which it is told from a stranger; 0 if there is none
		     */
	uint64_t token;
	uint64_t until;
	uint64_t allowed; /* to write, by the last answer */
	uint64_t left;	  /* of that */
	uint64_t quota;	  /* of bytes in either direction, under the limits of the job */
	uint64_t spent;	  /* of that */
	unsigned transfers;
	uint64_t retry_at; /* after a refusal */
	atomic_uint users;
	_Atomic uint64_t read, written; /* and not yet reported */
};

/* One read or write, from loan_enter() to loan_leave(). */
struct loan_use {
	struct loan *loan;
	struct client *client; /* on a Unix socket */
	uint64_t token;
	bool writes;
	int fd;
	uint64_t until;
};

/* Comes first, and asks nobody. */
bool loan_is_worthwhile(struct loan *loan, uint64_t token, size_t size);

/* Whether `size` bytes may go by the descriptor. If not, they go to the server as ever. */
bool loan_enter(struct loan_use *use, size_t size, struct waiter *waiter);

/* Moves all of `length`, unless a read meets the file's end. Gives the count, or an error. */
ssize_t loan_transfer(const struct loan_use *use, void *bytes, size_t length, uint64_t offset);

/* False if writes outlasted the loan, and it could not be renewed. They must be made again. */
bool loan_leave(struct loan_use *use, struct waiter *waiter);

/* These bytes will be written again another way, and must count once. */
void loan_retract(struct loan *loan, uint64_t bytes);

/* Tells the server of the bytes that have moved, as before an fsync. */
void loan_report(struct loan *loan, struct client *client, struct waiter *waiter);

static inline bool loan_is_held(const struct loan *loan)
{
	return loan->mark;
}

/* Gives it back, unless it is in use. With no `client`, as in a forked child, it tells nobody. */
void loan_end(struct loan *loan, struct client *client, struct waiter *waiter);

/* $HADAFS_TRANSPORT, or "auto" if that is unset or empty. */
const char *transport_wanted(void);

/* Whether that keeps this process on TCP. */
bool loans_are_declined(void);

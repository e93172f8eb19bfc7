/* Reading and writing by a descriptor that a server on this node has lent. */
#pragma once

#include "libio/transfer.h"

/*
 * Makes the transfer, unlocks the file and returns true, with the call's result in `*result`. Or
 * it returns false, and has done nothing.
 */
bool transfer_by_loan(struct call *call, struct file *file, const struct transfer *transfer,
		      bool writes, ssize_t *result);

/* `file` is not locked, and may be NULL. */
void file_end_loan(struct call *call, struct file *file);
void loans_end_all(struct call *call);

/* Closes the mount's descriptors, and tells nobody. */
void loans_forget(struct mount *mount);

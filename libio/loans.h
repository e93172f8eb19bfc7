/* Reading and writing by a descriptor that a server on this node has lent. */
#pragma once

#include "libio/transfer.h"

/* The caller of these holds the file's mutex. This one comes first, and asks nobody. */
bool file_may_borrow(struct file *file, size_t size);

/* If it returns true, transfer_by_loan() must follow. */
bool file_borrow(struct call *call, struct file *file, size_t size, bool writes,
		 struct loan_use *use);

/* Its range starts at `offset`, and is reserved. Unlocks the file, and gives the call's result. */
ssize_t transfer_by_loan(struct call *call, struct file *file, struct loan_use *use,
			 const struct transfer *transfer, off_t offset);

/* For the reader of a lookahead. */
ssize_t fetch_by_loan(struct reader *reader, uint64_t offset, struct waiter *waiter);

/* `file` is not locked, and may be NULL. */
void file_end_loan(struct call *call, struct file *file);
void file_report_loan(struct call *call, struct file *file);
void loans_end_all(struct call *call);

/* Closes the mount's descriptors, and tells nobody. */
void loans_forget(struct mount *mount);

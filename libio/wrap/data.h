/* For the wrappers of calls that move data. */
#pragma once

#include "libio/transfer.h"

/* For some calls the kernel trusts the size that it has, which LIBIO's writes have not changed. */
void descriptor_refresh_size(int fd);

static inline ssize_t attempt(ssize_t (*move)(const struct transfer *), int fd,
			      const struct iovec *parts, int count, off_t offset)
{
	if (descriptor_is_foreign(fd))
		return TO_KERNEL;
	pthread_testcancel();

	ssize_t result = move(&(struct transfer){fd, parts, count, offset});

	/* After an append, the kernel sets the offset by the size that it knows. */
	if (result == TO_KERNEL && move == transfer_write && descriptor_appends(fd))
		descriptor_refresh_size(fd);
	return result;
}

/* Comes before a call that would make the mount drain the descriptor's ring. */
void descriptor_flush(int fd);

/* Finds out, by a claim with these flags. */
bool descriptor_is_on_mount(int fd, uint32_t claim_flags);

/* Comes before a call that is about to close it. */
void descriptor_leave(int fd);

/* Follows a call that has opened it, with these flags of open(2). Returns `fd`. */
int descriptor_opened(int fd, int flags);

/* Follows a change of its status flags. */
void descriptor_changed(int fd);

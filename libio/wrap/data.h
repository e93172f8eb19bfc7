/* For the wrappers of calls that move data. */
#pragma once

#include "libio/unmounted/unmounted.h"

/* For some calls the kernel trusts the size that it has, which LIBIO's writes have not changed. */
void descriptor_refresh_size(int fd);

/* `move` is for a file on a mount, and says which way the bytes go. */
static inline ssize_t move_any(ssize_t (*move)(const struct transfer *),
			       const struct transfer *transfer)
{
	ssize_t result = UNMOUNTED(unmounted_transfer(transfer, move == transfer_write, 0));

	return result == TO_KERNEL ? move(transfer) : result;
}

static inline ssize_t attempt(ssize_t (*move)(const struct transfer *), int fd,
			      const struct iovec *parts, int count, off_t offset)
{
	if (descriptor_is_foreign(fd))
		return TO_KERNEL;
	pthread_testcancel();

	ssize_t result = move_any(move, &(struct transfer){fd, parts, count, offset});

	/* After an append, the kernel sets the offset by the size that it knows. */
	if (result == TO_KERNEL && move == transfer_write && descriptor_appends(fd))
		descriptor_refresh_size(fd);
	return result;
}

/* Comes before a call that would make the mount drain the descriptor's ring. */
void descriptor_flush(int fd);

/* Finds out, by a claim with these flags. */
bool descriptor_is_on_mount(int fd, uint32_t claim_flags);

/* Comes before a call that is about to close it. Gives an error that close should. */
int descriptor_leave(int fd);

/* Follows a call that has opened it, with these flags of open(2). Returns `fd`. */
int descriptor_opened(int fd, int flags);

/* Follows a change of its status flags. */
void descriptor_changed(int fd);

/* Defines the wrapper of a call that a mount must not make before it has the staged writes. */
#define AFTER_FLUSH(name, parameters, attempt, arguments)                                          \
	WRAPPER(int, name, UNWRAP parameters)                                                      \
	{                                                                                          \
		descriptor_flush(fd);                                                              \
		return OR_ELSE(UNMOUNTED(attempt), NEXT(name)(UNWRAP arguments));                  \
	}

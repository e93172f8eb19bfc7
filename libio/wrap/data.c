/* read, write and their kin. */
#include "libio/wrap/data.h"

#include "libio/report.h"
#include "libio/wrap/next.h"

#define ONE_PART(buffer, size) &(struct iovec){(void *)(buffer), size}, 1

/* Makes any negative offset one that the kernel is left to refuse. */
static off_t given(off_t offset)
{
	return offset < 0 ? AT_OWN_OFFSET - 1 : offset;
}

#define PLAIN(name, move, pointer)                                                                 \
	WRAPPER(ssize_t, name, int fd, pointer buffer, size_t size)                                \
	{                                                                                          \
		return OR_ELSE(attempt(move, fd, ONE_PART(buffer, size), AT_OWN_OFFSET),           \
			       NEXT(name)(fd, buffer, size));                                      \
	}

PLAIN(read, transfer_read, void *)
PLAIN(write, transfer_write, const void *)

#define POSITIONAL(name, move, pointer)                                                            \
	WRAPPER(ssize_t, name, int fd, pointer buffer, size_t size, off_t offset)                  \
	{                                                                                          \
		return OR_ELSE(attempt(move, fd, ONE_PART(buffer, size), given(offset)),           \
			       NEXT(name)(fd, buffer, size, offset));                              \
	}

POSITIONAL(pread, transfer_read, void *)
POSITIONAL(pread64, transfer_read, void *)
POSITIONAL(pwrite, transfer_write, const void *)
POSITIONAL(pwrite64, transfer_write, const void *)

#define VECTORED(name, move)                                                                       \
	WRAPPER(ssize_t, name, int fd, const struct iovec *parts, int count)                       \
	{                                                                                          \
		return OR_ELSE(attempt(move, fd, parts, count, AT_OWN_OFFSET),                     \
			       NEXT(name)(fd, parts, count));                                      \
	}

VECTORED(readv, transfer_read)
VECTORED(writev, transfer_write)

#define VECTORED_AT(name, move)                                                                    \
	WRAPPER(ssize_t, name, int fd, const struct iovec *parts, int count, off_t offset)         \
	{                                                                                          \
		return OR_ELSE(attempt(move, fd, parts, count, given(offset)),                     \
			       NEXT(name)(fd, parts, count, offset));                              \
	}

VECTORED_AT(preadv, transfer_read)
VECTORED_AT(preadv64, transfer_read)
VECTORED_AT(pwritev, transfer_write)
VECTORED_AT(pwritev64, transfer_write)

static ssize_t attempt_with_flags(const struct transfer *transfer, bool writes, int flags)
{
	ssize_t result = UNMOUNTED(unmounted_transfer(transfer, writes, flags));
	int fd = transfer->fd;

	if (result != TO_KERNEL)
		return result;
	if (!descriptor_was_ours(fd) && !descriptor_is_on_mount(fd, 0))
		return TO_KERNEL;
	if (flags & RWF_APPEND)
		descriptor_refresh_size(fd);
	return fall_back(FALLBACK_UNSUPPORTED);
}

/* For these, an offset of -1 means what AT_OWN_OFFSET does. */
#define WITH_FLAGS(name, move)                                                                     \
	WRAPPER(ssize_t, name, int fd, const struct iovec *parts, int count, off_t offset,         \
		int flags)                                                                         \
	{                                                                                          \
		return OR_ELSE(                                                                    \
			flags ? attempt_with_flags(&(struct transfer){fd, parts, count, offset},   \
						   (move) == transfer_write, flags)                \
			      : attempt(move, fd, parts, count, offset),                           \
			NEXT(name)(fd, parts, count, offset, flags));                              \
	}

WITH_FLAGS(preadv2, transfer_read)
WITH_FLAGS(preadv64v2, transfer_read)
WITH_FLAGS(pwritev2, transfer_write)
WITH_FLAGS(pwritev64v2, transfer_write)

/* What _FORTIFY_SOURCE calls. libc ends a program that would overflow its buffer. */
WRAPPER(ssize_t, __read_chk, int fd, void *buffer, size_t size, size_t room)
{
	return OR_ELSE(size > room
			       ? TO_KERNEL
			       : attempt(transfer_read, fd, ONE_PART(buffer, size), AT_OWN_OFFSET),
		       NEXT(__read_chk)(fd, buffer, size, room));
}

#define FORTIFIED_AT(name)                                                                         \
	WRAPPER(ssize_t, name, int fd, void *buffer, size_t size, off_t offset, size_t room)       \
	{                                                                                          \
		return OR_ELSE(size > room ? TO_KERNEL                                             \
					   : attempt(transfer_read, fd, ONE_PART(buffer, size),    \
						     given(offset)),                               \
			       NEXT(name)(fd, buffer, size, offset, room));                        \
	}

FORTIFIED_AT(__pread_chk)
FORTIFIED_AT(__pread64_chk)

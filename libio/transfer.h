/*
 * Reads and writes around the kernel. The offset stays in the kernel, where every process that
 * shares the open sees it: a call reserves its range with one lseek, and gives back what it did not
 * use.
 */
#pragma once

#include <sys/uio.h>

#include "libio/files.h"

#define AT_OWN_OFFSET (-1)

struct transfer {
	int fd;
	const struct iovec *parts;
	int count;
	off_t offset; /* or AT_OWN_OFFSET */
};

/* These give the bytes moved, a negative errno, or TO_KERNEL. The descriptor is not foreign. */
ssize_t transfer_read(const struct transfer *transfer);
ssize_t transfer_write(const struct transfer *transfer);

/* Gives 0 for anything that the kernel should refuse, or has nothing to do for. */
static inline size_t transfer_size(const struct transfer *transfer)
{
	size_t size = 0;

	if (!transfer->parts || transfer->count > IOV_MAX || transfer->offset < AT_OWN_OFFSET)
		return 0;
	for (int i = 0; i < transfer->count; i++) {
		const struct iovec *part = &transfer->parts[i];

		if (part->iov_len > (size_t)SSIZE_MAX - size || (part->iov_len && !part->iov_base))
			return 0;
		size += part->iov_len;
	}
	return transfer->offset > (off_t)(INT64_MAX - size) ? 0 : size;
}

/* What it needs beside the right to read or write. Others must not see a reservation. */
static inline uint32_t transfer_rights(const struct transfer *transfer)
{
	return transfer->offset == AT_OWN_OFFSET ? MAY_OVERSHOOT : 0;
}

/* Gives where the transfer starts, or something negative. */
static inline off_t transfer_reserve(const struct transfer *transfer, size_t size)
{
	if (transfer->offset != AT_OWN_OFFSET)
		return transfer->offset;

	off_t end = kernel_seek(transfer->fd, (off_t)size, SEEK_CUR);

	return end < 0 ? end : end - (off_t)size;
}

static inline void transfer_give_back(const struct transfer *transfer, size_t size, ssize_t result)
{
	size_t unused = size - (size_t)max(result, (ssize_t)0);

	if (unused && transfer->offset == AT_OWN_OFFSET)
		kernel_seek(transfer->fd, -(off_t)unused, SEEK_CUR);
}

#include "core/payload.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "core/pages.h"

static void close_pipe(struct payload *payload)
{
	for (int end = 0; end < 2; end++) {
		close_at_exit(&payload->pipe[end]);
		payload->pipe[end] = -1;
	}
}

int payload_init(struct payload *payload)
{
	*payload = (struct payload){.memory = pages_alloc(PAYLOAD_MAX), .pipe = {-1, -1}};
	if (!payload->memory)
		return -ENOMEM;
	payload_filled(payload, 0);
	/* An unaligned megabyte touches one page more, but only root may have that large a pipe. */
	if (pipe2(payload->pipe, O_CLOEXEC | O_NONBLOCK) == 0 &&
	    fcntl(payload->pipe[0], F_SETPIPE_SZ, 2 * PAYLOAD_MAX) < 0 &&
	    fcntl(payload->pipe[0], F_SETPIPE_SZ, PAYLOAD_MAX) < 0)
		close_pipe(payload);
	return 0;
}

void payload_destroy(struct payload *payload)
{
	close_pipe(payload);
	pages_free(payload->memory, PAYLOAD_MAX);
}

int payload_flatten(struct payload *payload)
{
	size_t length = payload->length;

	if (payload->data)
		return 0;
	payload_filled(payload, length);
	if (length == 0 || read(payload->pipe[0], payload->memory, length) == (ssize_t)length)
		return 0;
	close_pipe(payload); /* whatever is left in it must not reach the next request */
	payload->length = 0;
	return -EIO;
}

void payload_clear(struct payload *payload)
{
	if (payload->has_descriptor)
		close(payload->descriptor);
	payload->has_descriptor = false;
	payload_flatten(payload);
	payload_filled(payload, 0);
}

int payload_take(struct payload *payload, void *buffer, size_t length)
{
	if (payload->data) {
		memcpy(buffer, payload->data, length);
		return payload_skip(payload, length);
	}
	if (read(payload->pipe[0], buffer, length) == (ssize_t)length) {
		payload->length -= length;
		return 0;
	}
	close_pipe(payload);
	payload_filled(payload, 0);
	return -EIO;
}

int payload_skip(struct payload *payload, size_t length)
{
	int error = length ? payload_flatten(payload) : 0;

	if (error || !length)
		return error;
	payload->data += length;
	payload->length -= length;
	return 0;
}

/* Returns whether it got as far as `length` or the end of the file. */
static bool splice_in(struct payload *payload, int fd, uint64_t offset, size_t length)
{
	loff_t at = (loff_t)offset;

	payload->data = NULL;
	while (payload->length < length) {
		ssize_t moved =
			splice(fd, &at, payload->pipe[1], NULL, length - payload->length, 0);

		if (moved <= 0)
			return moved == 0;
		payload->length += (size_t)moved;
	}
	return true;
}

int payload_read(struct payload *payload, int fd, uint64_t offset, size_t length)
{
	payload_clear(payload);
	if (length >= PAYLOAD_SPLICE_MIN && payload->pipe[1] >= 0 &&
	    splice_in(payload, fd, offset, length))
		return 0;

	/* A full pipe, or a file system that can't splice. A real error shows here again. */
	int error = payload_flatten(payload);

	while (!error && payload->length < length) {
		ssize_t got = pread(fd, payload->memory + payload->length, length - payload->length,
				    (off_t)(offset + payload->length));

		if (got == 0)
			break;
		if (got < 0)
			error = -errno;
		else
			payload->length += (size_t)got;
	}
	return error;
}

int payload_write(struct payload *payload, int fd, uint64_t offset)
{
	loff_t at = (loff_t)offset;

	while (payload->length && !payload->data) {
		ssize_t moved = splice(payload->pipe[0], NULL, fd, &at, payload->length, 0);

		if (moved > 0)
			payload->length -= (size_t)moved;
		else if (moved < 0 && errno != EINVAL)
			return -errno;
		else if (payload_flatten(payload)) /* this file system can't splice */
			return -EIO;
	}
	while (payload->length) {
		ssize_t written = pwrite(fd, payload->data, payload->length, at);

		if (written <= 0)
			return written < 0 ? -errno : -EIO;
		payload->data += written;
		payload->length -= (size_t)written;
		at += written;
	}
	return 0;
}

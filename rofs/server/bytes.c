#include "rofs/server/bytes.h"

#include <errno.h>
#include <string.h>

#include "core/setup/size.h"
#include "rofs/digest.h"

int digest_file(struct visit *visit, int file, char digest[IMAGE_DIGEST_SIZE])
{
	char *buffer = malloc(MIB);
	int error = buffer ? 0 : -ENOMEM;
	struct digest state;
	ssize_t length;

	digest_start(&state);
	for (off_t at = 0; !error && (length = pread(file, buffer, MIB, at)); at += length) {
		error = length < 0 ? -errno
				   : visit_progress(visit, "checking: %s",
						    size_label((uint64_t)at).text);
		if (!error)
			digest_add(&state, buffer, (size_t)length);
	}
	digest_finish(&state, digest);
	free(buffer);
	return error;
}

static int write_all(int file, const char *bytes, size_t size)
{
	for (ssize_t written; size; bytes += written, size -= (size_t)written)
		if ((written = write(file, bytes, size)) < 0)
			return -errno;
	return 0;
}

int receive_bytes(struct server *server, struct channel *channel, const char *id,
		  const struct draft *draft, struct image *received, struct problem *problem)
{
	char *buffer = malloc(FRAME_BULK_MAX);
	ssize_t length = -ENOMEM;
	struct digest state;
	int error = 0;

	digest_start(&state);
	received->size = 0;
	while (buffer && !(error && id) && (length = channel_receive_piece(channel, buffer)) > 0 &&
	       !server->is_stopping) {
		digest_add(&state, buffer, (size_t)length);
		error = error ?: write_all(draft->file, buffer, (size_t)length);
		received->size += length;
		if (id)
			store_note_fetch(server->store, id, (uint64_t)received->size, NULL);
	}
	digest_finish(&state, received->digest);
	free(buffer);
	if (error)
		return problem_set(problem, error, "rofsd-%ld cannot store it: %s; make room there",
				   server->role->index, strerror(-error));
	return length ? problem_set(problem, -EPIPE, "its transfer was cut short; try again") : 0;
}

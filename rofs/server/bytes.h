/* An image's bytes on their way into a store, and their digest. */
#pragma once

#include "rofs/server/visit.h"

/* Reads `file` from its start to its end. Gives -ECANCELED if the caller has left. */
int digest_file(struct visit *visit, int file, char digest[IMAGE_DIGEST_SIZE]);

/*
 * Writes a run of bytes from `channel` to `draft`, and gives their size and digest. With `id` it is
 * a fetch, whose progress the store notes. Without, it takes the whole run even after a failure to
 * write, so that the sender gets to hear of that.
 */
int receive_bytes(struct server *server, struct channel *channel, const char *id,
		  const struct draft *draft, struct image *received, struct problem *problem);

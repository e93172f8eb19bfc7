/* The back end of lwfsd: any POSIX directory, served with each caller's own rights. */
#pragma once

#include "core/key.h"
#include "lwfs/server/backend.h"

/* So many low bits of an inode's number are its file system's own. */
#define POSIX_INO_BITS 40

/* `file_limit` is how many descriptors the process may have. */
int posix_backend_open(const char *path, const struct key *cluster_key, size_t file_limit,
		       struct backend **backend);
void posix_backend_close(struct backend *backend);

/* From now on every change gives -EROFS, on files that are open too. */
void posix_backend_set_read_only(struct backend *backend, bool is_read_only);

/* The descriptor behind one of its opens, for what the protocol has no request for. */
int posix_descriptor(const void *open);

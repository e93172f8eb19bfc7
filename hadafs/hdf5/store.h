/* An open file under the driver: on HADAFS by libhadafs, or anywhere else by a descriptor. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "core/problem.h"

struct store {
	struct hadafs_file *remote; /* NULL for a file outside HADAFS */
	int fd;			    /* for one inside, -1 until store_descriptor() */
	char *path;
	struct stat status; /* from the open, or the last store_describe() */
};

/* As open(2), but O_DIRECT only stops reading ahead. `problem` gets the cause alone, without the
 * name. */
int store_open(struct store *store, const char *name, int flags, struct problem *problem);
int store_close(struct store *store);
int store_describe(struct store *store);
int store_remove(const char *name, struct problem *problem);

/* Gives the number of bytes, which is less than `length` only at the end of the file. */
ssize_t store_read(struct store *store, void *buffer, size_t length, uint64_t offset);
int store_write(struct store *store, const void *data, size_t length, uint64_t offset);
int store_resize(struct store *store, uint64_t size);

/* Waits until the servers have every write; if `durably`, until their disks do. */
int store_flush(struct store *store, bool durably);

/* As flock(2), without waiting. */
int store_lock(struct store *store, int operation);

/* A writer that gives up its lock to readers marks the file, so that nobody empties it. */
int store_mark_in_use(struct store *store);
int store_empty(struct store *store);

/* Makes `fd` valid. On HADAFS that takes a mount or LIBIO. */
int store_descriptor(struct store *store);

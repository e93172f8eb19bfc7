/*
 * Reading ahead. While a file is read in order, requests for what follows are kept in flight. The
 * replies wait in the connection, so a large read is copied once, straight to its caller; only
 * small reads go through a buffer. The window grows with what has been read, which bounds the waste
 * when a program stops early.
 */
#pragma once

#include "lwfs/client/client.h"

#define READER_DEPTH 16

/* From this size up, a system call costs less than a second copy. */
#define UNBUFFERED_MIN (32 * KIB)

struct reader {
	struct client *client;
	struct channel *channel; /* held while anything is in flight */
	uint64_t token;
	uint64_t site; /* of the token; set after reader_start() */
	size_t window_max;

	/* If set after reader_start(), it fills the buffer for the server until it fails. */
	ssize_t (*fetch)(struct reader *reader, uint64_t offset, struct waiter *waiter);

	uint64_t start;	   /* these are offsets in the file */
	uint64_t arriving; /* of the next byte from the connection, which follows the buffer's last
			    */
	uint64_t asked;
	size_t reply_left;
	bool at_end; /* the current reply was short */
	bool spent;

	unsigned sent, received;
	uint32_t sizes[READER_DEPTH];
	size_t buffered;
	char buffer[128 * KIB];
};

void reader_start(struct reader *reader, struct client *client, uint64_t token, uint64_t offset,
		  size_t window_max);

/* Whether it can serve a read at `offset`. It reports the end of the file only once. */
bool reader_covers(const struct reader *reader, uint64_t offset);

/* Returns the bytes read, fewer only at the end. After an error it covers nothing. */
ssize_t reader_read(struct reader *reader, void *buffer, size_t length, uint64_t offset,
		    struct waiter *waiter);

/* Drops what is in flight, and never waits long. */
void reader_stop(struct reader *reader);

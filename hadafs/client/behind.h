/*
 * Writing behind. Each write of a run goes to the server at once, and asks for no reply: a socket
 * that is closed with a reply unread drops what it has not sent, so a killed writer would lose
 * data. A write that fails makes the server refuse the rest, which one question at the run's end
 * finds out. Until then the writes are kept in a ring, to be sent again.
 */
#pragma once

#include "lwfs/client/client.h"
#include "lwfs/client/ring.h"

#define BEHIND_WRITE_MAX (256 * KIB)

struct hadafs_file;

struct behind {
	struct hadafs_file *file; /* NULL between runs */
	struct channel *channel;
	uint64_t token;
	struct ring_cursor kept;
	struct ring *ring; /* made by the first run */
};

/* Returns false if no run can start now, as when the file has one in another thread. */
bool behind_start(struct behind *behind, struct hadafs_file *file);

/* Returns false if the run has to be finished first. Else the write is accepted. */
bool behind_write(struct behind *behind, const void *data, size_t length, uint64_t offset);

/* Waits until the server has written it all. A failure becomes the file's late error. */
void behind_finish(struct behind *behind);

void behind_free(struct behind *behind);

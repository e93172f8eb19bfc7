/*
 * Reading ahead and writing behind, without ever showing it to the process. Each thread has a lane,
 * which follows its reads or its writes of one file. A lane with requests in flight holds one of
 * the session's connections, and ends when its thread does anything else: so a thread never needs
 * a second connection.
 *
 * Between threads there are two rules. A request waits for the lanes that write its file. And what
 * was read ahead counts only while the file's change counter stands still.
 */
#pragma once

#include "hadafs/client/behind.h"
#include "lwfs/client/reader.h"

#define LANES 64 /* more threads share them */
#define CHANGE_COUNTERS 64

struct lane {
	pthread_mutex_t mutex;
	struct hadafs_file *_Atomic file; /* NULL while it follows none */
	_Atomic uint64_t unconfirmed;	  /* the inode number of a file written behind, or 0 */

	uint64_t trusted_until; /* writes may go unanswered until then */
	struct behind behind;

	unsigned reads_in_order;
	uint64_t next_read;
	uint64_t changes; /* the counter when the reader started */
	bool is_reading;
	struct reader *reader;
};

struct lanes {
	struct lane all[LANES];
	_Atomic uint64_t changes[CHANGE_COUNTERS]; /* files share them */
};

/* Starts zeroed lanes. In a forked child, it forgets what the parent's were doing. */
void lanes_reset(struct lanes *lanes);
void lanes_free(struct lanes *lanes);

/* Both move all of `length`, unless they meet the end of the file, or an error after some bytes. */
ssize_t lanes_read(struct hadafs_file *file, void *buffer, size_t length, uint64_t offset);
ssize_t lanes_write(struct hadafs_file *file, const void *data, size_t length, uint64_t offset);

/* Ends this thread's lane, and those that write behind to `file`, or with NULL to any. */
void lanes_settle(struct lanes *lanes, const struct hadafs_file *file);

/* Ends every lane that follows `file`. */
void lanes_leave(struct hadafs_file *file);

/* Ends every lane. Returns false if one stayed busy for longer than `waiter` allows. */
bool lanes_stop(struct lanes *lanes, struct waiter *waiter);

/* Says that what was read ahead of `file` may be out of date. */
void lanes_note_change(struct hadafs_file *file);

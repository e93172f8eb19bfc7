/*
 * The two ends of a copy. Each is a back end of the file protocol, this member's bridge or a POSIX
 * one on the global file system, called as the user. So the mover can do just what a mount could.
 * One thread uses a pair.
 */
#pragma once

#include "hadafs/server/mover/internal.h"

struct side {
	struct mover *mover;
	struct sides *pair;
	struct backend *backend;
	struct credential user;
	bool is_hadafs;
	char *buffer; /* IO_MAX bytes, for the data of each reply */

	bool syncs_together;
	int sync_fd;
	dev_t sync_device;
	bool owes_sync, owes_logs;
};

struct sides {
	struct side from, to;
	bool source_failed; /* the last call that failed was not on `to` */
};

/* `sides_close` follows in any case. */
int sides_open(struct sides *sides, struct mover *mover, const struct credential *user,
	       uint32_t kind);
void sides_close(struct sides *sides);

static inline int side_blame(struct side *side, int error)
{
	if (error)
		side->pair->source_failed = side == &side->pair->from;
	return error;
}

/* Data comes back in the side's buffer. `reply` may be NULL. */
int side_call(struct side *side, struct request request, struct reply *reply);

int side_look_up(struct side *side, struct file_ref directory, const char *name, struct attr *attr);
int side_describe(struct side *side, struct file_ref file, struct attr *attr);
int side_read_link(struct side *side, struct file_ref link, char target[PATH_MAX]);
int side_remove(struct side *side, struct file_ref directory, const char *name, uint32_t mode);

/* An open file. */
struct opened {
	struct side *side;
	struct backend *backend;
	void *open;
	struct file_id piece_of; /* if it was opened by side_open_piece() */
};

void opened_close(struct opened *file);
#define AUTO_OPENED(name) __attribute__((cleanup(opened_close))) struct opened name = {0}

int side_open(struct side *side, struct file_ref ref, uint32_t flags, struct opened *file);

/* Makes a file that only its owner can use. */
int side_create(struct side *side, struct file_ref directory, const char *name, struct opened *file,
		struct attr *attr);

/* Opens this member's piece of a file, with no hold. The caller has checked the user's rights. */
int side_open_piece(struct side *side, struct file_id id, struct opened *file);

int opened_call(struct opened *file, struct request request, struct reply *reply);

/* Where the content is, if the file was opened through the bridge; else NULL. */
const struct summary *opened_layout(const struct opened *file);

/*
 * These two keep a copy from filling the memory, and do nothing in HADAFS. The first starts writing
 * the file back, and waits for, and drops, what lies before `offset`.
 */
int opened_write_behind(struct opened *file, uint64_t offset);
void opened_drop_cache(struct opened *file);

/* For many small files, one sync of their file system beats one of each. */
void side_expect_syncs(struct side *side, size_t count);

/* What these two were given is durable once side_settle() has succeeded. */
int opened_sync(struct opened *file);
int side_sync_directory(struct side *side, struct file_ref directory);
int side_settle(struct side *side);

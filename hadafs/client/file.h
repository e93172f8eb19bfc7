/*
 * An open file or directory, which outlives its token: when the server has forgotten that, or the
 * process has forked, the next request opens the file again.
 *
 * Mutexes are taken in this order: `position`, `borrowing`, a lane's, `reopening`.
 */
#pragma once

#include "hadafs/client/connection.h"
#include "hadafs/client/ranges.h"
#include "lwfs/client/loan.h"
#include "lwfs/client/unsynced.h"

struct hadafs_file {
	struct hadafs *fs;
	struct file_id id;
	uint32_t flags; /* OPEN_READ and its kin */
	bool is_directory;
	bool is_synchronous; /* nothing is read ahead or written behind */
	bool needs_flush;    /* other servers see writes only after a FLUSH */
	atomic_bool is_dirty;

	pthread_mutex_t position;
	uint64_t offset; /* a directory's is a cookie */
	struct listing *listing;

	pthread_mutex_t reopening;    /* also held while a lock is tried */
	_Atomic uint64_t token;	      /* 0 in a forked child */
	_Atomic uint64_t site;	      /* written before the token, and so read after it */
	_Atomic uint64_t stays_until; /* after it could not be moved */
	struct unsynced unsynced;
	uint64_t tied; /* the token that ends soon after the connection does */
	uint64_t lock_owner;
	bool has_flock;
	struct ranges locked;
	atomic_bool lost_lock;

	atomic_bool is_written_behind; /* by one lane, which then owns `staged` */
	uint64_t staged;	       /* the next position of WRITE_STAGED */
	atomic_int late_error;
	atomic_bool late_error_is_told; /* by a write */

	pthread_mutex_t borrowing;
	struct loan loan;
	struct call_tally usage;

	struct hadafs_file *prev, *next;
	char name[]; /* as it was opened; a hint to the server */
};

/* Takes over the token in `reply`, even if it fails. */
int file_adopt(struct hadafs *fs, const char *name, int posix_flags, const struct reply *reply,
	       struct hadafs_file **file);

/* As open(2); in open.c. */
int file_open(struct hadafs *fs, const char *path, int flags, mode_t mode,
	      struct hadafs_file **file);

/* The offset that `whence` and `offset` name; in data.c. The caller holds `position`. */
int64_t file_locate(struct hadafs_file *file, int64_t offset, int whence);

/* Frees it, and gives any error of its writes. */
int file_close(struct hadafs_file *file);

/* For a forked child, which has the file at the same offset, and no lock. */
void file_inherit(struct hadafs_file *file);

/* Whether it would be moved to another server at its next request. */
bool file_is_misplaced(const struct hadafs_file *file);

/* Moves it, if so. The caller holds `reopening`. */
void file_follow_locked(struct hadafs_file *file);

/* What an fsync or a close owes for writes that had returned. */
int file_late_error(struct hadafs_file *file);

/* Makes a request on the token. Once a lock is lost, one that may rely on it gives -EIO. */
int file_call(struct hadafs_file *file, struct request *request, struct reply *reply);

/* The same, for a caller that holds `reopening`. */
int file_call_locked(struct hadafs_file *file, struct request *request, struct reply *reply);

/* As file_call(), after every write to that file that the connection has accepted. */
int file_ask(struct hadafs_file *file, struct request *request, struct reply *reply);

/* Syncs every write to that file that the connection has accepted. */
int file_sync(struct hadafs_file *file);

/* Lets everyone see what was written. A failure becomes the late error. */
void file_publish(struct hadafs_file *file);

/* Keeps the first error of a write that had already returned. */
void file_fail_late(struct hadafs_file *file, int error);

/* Gives the late error to one write. */
int file_take_late_error(struct hadafs_file *file);

/* Has the next request tell the monitor what the program has done with the file. */
static inline void file_post_usage(struct hadafs_file *file)
{
	outbox_post_own(&file->fs->bridge.client, &file->usage, WAY_LIBRARY, file->token,
			file->site);
}

static inline bool file_holds_locks(const struct hadafs_file *file)
{
	return file->has_flock || file->locked.count;
}

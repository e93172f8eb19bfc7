/* An open file or directory, and its token, which is renewed when a server has lost it. */
#pragma once

#include "lwfs/client/unsynced.h"
#include "lwfs/fuse/caller.h"
#include "lwfs/fuse/usage.h"

/* What LIBIO may do with an open; see grants.h. */
struct grant {
	uint64_t holder; /* a process, or several, or 0 */
	uint64_t epoch;
	uint32_t rights;
	bool is_reduced; /* it would have more if the file were its own */
	bool is_contested;
	bool is_foreign; /* the kernel may be serving it from the page cache, or mapping it */
	bool is_mapped;
	bool needs_fence;      /* since the last, LIBIO may have written without a ring */
	uint64_t claimers[2];  /* the last two processes, since the last close */
	uint64_t shared_until; /* processes have been taking turns with it */
	unsigned purges;
	uint64_t purged_at;
};

struct open {
	struct node *node;
	struct user *user;
	uint32_t flags;
	uint32_t slot;
	bool is_uncached; /* by O_DIRECT or by strict consistency */
	bool is_set_id;
	bool needs_flush;

	pthread_mutex_t reopening;
	_Atomic uint64_t token;
	_Atomic uint64_t site; /* written before the token, and so read after it */
	atomic_bool is_stale;  /* it could not be opened again */
	struct unsynced unsynced;
	atomic_uint lock_count;
	atomic_bool lost_lock;
	struct open_usage usage;

	/* Under the node's mutex. */
	struct grant grant;
	uint64_t staged; /* the next unused position */
	bool is_dirty;	 /* written since the server last flushed it */
	int late_error;
	bool late_error_is_told;
	struct open *prev, *next;
};

static inline struct open *open_of(const struct fuse_file_info *info)
{
	return (struct open *)(uintptr_t)info->fh;
}

/* Whether writes may be confirmed after they return. */
static inline bool open_may_stage(const struct open *open)
{
	return !open->is_uncached && !open->late_error &&
	       !(open->flags & (OPEN_SYNC | OPEN_DATA_SYNC));
}

/* Makes a request on the open's token. */
int open_call(struct caller *caller, struct open *open, struct request *request,
	      struct reply *reply);

/* The request that opens it once more. */
struct request open_again(struct mount *mount, const struct open *open, char path[PATH_MAX]);

/* For the log. */
const char *open_name(struct mount *mount, const struct open *open, char path[PATH_MAX]);

/* Syncs what had been confirmed when it `began`, at whichever servers. */
int open_sync(struct caller *caller, struct open *open, uint32_t flags, uint64_t began);

/* The caller holds `reopening`. */
void open_take_token(struct open *open, uint64_t token, uint64_t site);

/*
 * Gives the error that an fsync or a close owes for writes that had returned. The caller holds the
 * node's mutex.
 */
int open_late_error(struct mount *mount, struct open *open);

/* Makes writes visible to other servers. The caller holds the node's mutex, and has settled it. */
int open_flush(struct caller *caller, struct open *open);

/*
 * Has the server refuse what is left of the writes that LIBIO began under grants that have ended,
 * as in the socket of a killed process. The caller holds the node's mutex.
 */
int open_fence(struct caller *caller, struct open *open);

/* Gives a late error the first time that it is asked for. The caller holds the node's mutex. */
int open_take_late_error(struct open *open);

/* Tells its server that it is closed, and waits for no answer. */
void open_close_token(struct open *open, struct waiter *waiter);

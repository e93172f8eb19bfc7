/*
 * The descriptor of a file on a volume is a *shadow*: a memfd that holds the open's *record*. So
 * dup, fork, exec and sockets hand it on as they do any other, with one offset. It is sealed and
 * open only to append, so a read or write that LIBIO misses fails.
 *
 * Its description also has a shared flock, which the kernel drops at the last close on the node.
 * That is how a process that closes knows whether to end the open at the server.
 */
#pragma once

#include "libio/unmounted/volumes.h"
#include "lwfs/client/loan.h"
#include "lwfs/client/unsynced.h"

/* How a shadow's link in /proc starts. */
#define SHADOW_NAME "spillway-shadow"
#define SHADOW_LINK "/memfd:" SHADOW_NAME

/* Covers all of an owner's byte-range locks, and perhaps more. Empty if `end` is 0. */
struct span {
	_Atomic uint64_t first;
	_Atomic uint64_t end;
};

/* A process's byte-range locks have an open of their own at the server, which ends with it. */
struct claimed {
	_Atomic uint64_t token;
	_Atomic uint64_t site;
	struct span span;
};

struct record {
	uint64_t magic; /* which has the version */
	uint64_t volume;
	struct file_id id;
	uint32_t type;
	atomic_int flags; /* as F_GETFL gives them */
	_Atomic uint64_t offset;

	_Atomic uint64_t token;	 /* 0 for O_PATH */
	_Atomic uint64_t site;	 /* written before the token, and so read after it */
	_Atomic uint64_t opener; /* the process_id() whose session made the token */
	bool needs_flush;
	atomic_bool is_dirty;
	struct unsynced unsynced;
	atomic_int late_error;

	/* An open is never moved to another server while a lock is being tried; see moves.h. */
	_Atomic uint64_t moving_until;
	_Atomic uint64_t stays_until;
	atomic_uint lockers;

	uint64_t lock_owner; /* of its own locks, as against a process's */
	struct span span;
	atomic_bool has_flock;
	atomic_bool was_locked;
	atomic_bool lost_lock;

	struct {
		pid_t pid;
		uint64_t owner;
		struct claimed claimed;
	} over_exec;

	char path[PATH_MAX]; /* as last known; read it with record_path() */
};

/* What this process has for one descriptor. */
struct view {
	atomic_uint users;
	_Atomic uint64_t inode;
	_Atomic uint64_t file; /* the inode number in the record */
	struct record *record;
	_Atomic uint64_t kept;	 /* the token that it has asked the server to keep... */
	_Atomic uint64_t keeper; /* ...as this process_id() */
	struct claimed claimed;
	pthread_mutex_t borrowing; /* nobody waits for it */
	struct loan loan;
	struct call_tally usage;
};

/* A shadow, while a call uses it. */
struct shadow {
	struct visit *visit;
	int fd;
	struct view *view; /* NULL if `fd` is no shadow */
	struct record *record;
	struct volume *volume;
	struct view passing; /* the view, if the process's own can't be used */
};

/* False if `fd` is known to be some other file. */
static inline bool may_be_shadow(int fd)
{
	return !descriptor_is_foreign(fd) && !descriptor_was_ours(fd);
}

static inline bool shadows_have_one_file(const struct shadow *a, const struct shadow *b)
{
	return a->volume == b->volume && file_id_equal(a->record->id, b->record->id);
}

/* Gives 0, TO_KERNEL or an error. In any case shadow_put() follows. */
int shadow_find(struct visit *visit, int fd, struct shadow *shadow);
void shadow_put(struct shadow *shadow);

#define AUTO_SHADOW(name) struct shadow name __attribute__((cleanup(shadow_put))) = {0}

typedef ssize_t shadow_action(struct shadow *shadow, void *context);

/* Runs `action` in a visit, if `fd` is a shadow. One of O_PATH gives -EBADF unless `any`. */
ssize_t shadow_act(int fd, bool any, shadow_action *action, void *context);

/* Runs `action` on each shadow that this process has used, with a number in the range. */
void shadows_visit(struct visit *visit, unsigned first, unsigned last, shadow_action *action,
		   void *context);

/* The same for those of the file with that inode number, on any volume. */
void shadows_visit_file(struct visit *visit, uint64_t file, shadow_action *action, void *context);

/* Returns a new descriptor for what `opened` describes, and takes over its token. */
int shadow_create(struct visit *visit, struct volume *volume, const char *path, int flags,
		  const struct reply *opened);

/* Lets go of the view, once no call uses it. */
void shadow_retire(struct shadow *shadow);

/* Gives up this process's share of the description. Returns whether that was the last. */
bool shadow_was_last(const struct shadow *shadow);

/* Lets go of every borrowed descriptor, and tells nobody. No call is under way. */
void shadows_forget_loans(void);

/* In a forked child, whose parent's other threads are gone. */
void shadows_reset(void);

void record_path(const struct record *record, char path[PATH_MAX]);

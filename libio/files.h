/*
 * Descriptors, and the opens behind them. Every descriptor is a real one, so LIBIO need only
 * remember which are on a mount and what the mount has granted. What it remembers holds only while
 * the grant's epoch stands, and every close ends that, even one that no wrapper saw.
 */
#pragma once

#include "libio/mounts.h"
#include "lwfs/client/loan.h"

/* Higher ones are left to the kernel. */
#define DESCRIPTORS_MAX (1 << 17)
#define DESCRIPTOR_FOREIGN 1

#define NOWHERE UINT64_MAX

/* One for each slot of a mount's board. Duplicates of a descriptor share it. */
struct file {
	pthread_mutex_t mutex;
	atomic_bool is_stuck; /* someone has waited for that in vain */
	struct mount *mount;
	uint32_t slot;
	uint32_t rights;
	uint64_t epoch;
	uint64_t token;
	uint64_t site;
	bool asked_to_write;
	atomic_bool appends;
	uint64_t small_writes; /* in this epoch */
	uint64_t stage_after;  /* so many of them, a stage is worth asking for */

	unsigned refusals; /* claims in a row that did not bring the right they were made for */
	_Atomic uint64_t shunned_until;

	atomic_uint writes_in_flight; /* that run without the mutex */
	uint64_t next_read;	      /* where a read would be in order */
	struct stage *stage;
	struct lookahead *lookahead;
	struct loan loan;
	struct call_tally usage;
};

extern _Atomic uint64_t descriptors[DESCRIPTORS_MAX];

/* All that a call on any other file pays. */
static inline bool descriptor_is_foreign(int fd)
{
	return (unsigned)fd >= DESCRIPTORS_MAX ||
	       atomic_load_explicit(&descriptors[fd], memory_order_relaxed) == DESCRIPTOR_FOREIGN;
}

/* Whether it was on a mount when last seen. */
bool descriptor_was_ours(int fd);

/* Whether it also had O_APPEND then. */
bool descriptor_appends(int fd);

/* Nothing is remembered of any above it. */
unsigned descriptor_highest(void);

/* These numbers may now stand for other files. Safe at any time. */
void descriptors_forget(unsigned first, unsigned last);

static inline bool file_is_granted(const struct file *file)
{
	return file->mount->board->epochs[file->slot] == file->epoch;
}

/* Gives up after a while: the holder may have left by longjmp, and the kernel can wait as well. */
bool file_lock(struct file *file);

static inline void file_unlock(struct file *file)
{
	pthread_mutex_unlock(&file->mutex);
}

/* Its slot may have gone to another open since. NULL if there is none. */
struct file *file_last_seen(int fd);

/* Returns the file behind `fd`, locked, if its grant stands. It asks nobody. */
struct file *file_recall(int fd);

/* Asks the mount for a grant, with the CLAIM_ flags. Gives -ENOTTY if `fd` is on none. */
int file_claim(struct call *call, int fd, uint32_t flags);

/*
 * Follows an open that can read. Such a one keeps every other process from going around the kernel,
 * until the mount knows that it is LIBIO's.
 */
void file_introduce(struct call *call, int fd);

/*
 * Locks the file behind `fd` with the rights wanted; for MAY_STAGE it only tries to get it a
 * stage. Else it returns what the call should: TO_KERNEL, or -EINTR.
 */
int file_take(struct call *call, int fd, uint32_t wanted, struct file **file);

/* Stops reading ahead. The caller holds the mutex. */
void lookahead_release(struct file *file);

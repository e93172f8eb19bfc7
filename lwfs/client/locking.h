/* Locks as programs ask for them. */
#pragma once

#include <fcntl.h>

#include "lwfs/protocol.h"

/* Makes the request for an operation of flock(2). */
int lock_from_flock(int operation, struct request *request);

/* `start` is where `range` begins, from the start of the file. */
int lock_from_range(const struct flock *range, int64_t start, struct lock *lock);

/* Gives F_GETLK's answer for what TEST_LOCK found. */
void lock_to_range(const struct lock *found, struct flock *range);

/* Whether an open that has lost a lock must refuse the request. */
bool request_relies_on_locks(const struct request *request);

/* A server only ever tries a lock, so this repeats `attempt` while that gives -EAGAIN. */
int lock_insist(enum op op, bool may_wait, int (*attempt)(void *context), void *context);

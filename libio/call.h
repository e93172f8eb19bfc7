/*
 * One call of the program's, while LIBIO works on it. LIBIO lives in other people's processes, so
 * it has no thread and leaves errno as it found it. On a mount it never calls malloc, and whenever
 * it can't or may not do something, the call goes to the kernel, which is always right.
 */
#pragma once

#include "core/wait.h"

/* In place of a result or a negative errno: nothing was done, so make the real call. */
#define TO_KERNEL (-4096)

struct call {
	bool admitted; /* if not, touch nothing of LIBIO's */
	int saved_errno;
	int cancel_state;
	struct waiter waiter;
};

/* Until the end of the block the thread can't be cancelled, and its wrappers pass straight on. */
#define CALL(name)                                                                                 \
	struct call name __attribute__((cleanup(call_end)));                                       \
	call_begin(&(name))

void call_begin(struct call *call);
void call_end(struct call *call);

/* Admits calls, in a process that has just started or forked. */
void calls_start(void);

/* Whether this thread is in a call: LIBIO itself is asking, or a signal handler. */
bool call_is_under_way(void);

/* False in a child that has LIBIO's memory but ran no fork handler, as after vfork. */
bool call_is_in_own_process(void);

/* This thread changed a descriptor. If it is a vfork child, what LIBIO knows is not true for it. */
void call_doubt_process(void);

/* Turns calls away until those under way have ended, and then forgets all mounts. */
void calls_reset(void);

/* Random, and new after a fork or a reset. */
uint64_t process_id(void);

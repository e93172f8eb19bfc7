/* The threads that take the kernel's requests. */
#pragma once

#include "lwfs/fuse/mount.h"

/* When the mount is gone, the process gets LOOP_ENDED. */
#define LOOP_ENDED SIGUSR1

int loop_start(struct mount *mount);

/* The threads' own descriptor of /dev/fuse. libfuse closes its one while they still run. */
int loop_device(const struct mount *mount);
void loop_close_device(struct mount *mount);

/* IO_MAX bytes that belong to the request that this thread is handling. */
void *loop_scratch(void);

/*
 * Says that this thread is about to answer the request `unique`. If that is the one it is handling,
 * it will take the next. libfuse also answers a stray interruption just before it calls a handler.
 */
void loop_will_answer(struct mount *mount, uint64_t unique);

/* Says that it may now wait, so that other threads must take requests. */
void loop_hand_over(struct mount *mount);

/* Starts a detached thread with a small stack. */
int thread_start(void *(*run)(void *argument), void *argument);

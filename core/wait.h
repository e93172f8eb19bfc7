/*
 * Waiting. Waking a sleeping thread costs more than a round trip to a nearby server, so a thread
 * first spins for a moment, and only then sleeps. A sleep is cut into ticks, at each of which the
 * waiter may give up.
 */
#pragma once

#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>

#include "core/clock.h"

#define WAIT_TICK (100 * NS_PER_MS)

/* A local disk never gives EINTR, so no wait shorter than this is interrupted. */
#define WAIT_PATIENCE NS_PER_SECOND

/* Stands for one caller through all the waits of one operation. Zeroed, it waits for ever. */
struct waiter {
	uint64_t deadline;			  /* then -ETIMEDOUT; 0 for none */
	bool (*interrupted)(struct waiter *self); /* then -EINTR; may be NULL */
	bool heeds_signals;			  /* -EINTR once a stopping signal was handled */
	bool heeds_alarm; /* or SIGALRM, by which programs limit a wait for a lock */

	/* Asked before each sleep, if set. Its error ends the wait. */
	int (*check)(struct waiter *self);
	void *subject;

	uint64_t since; /* the first sleep */
	bool signalled;
};

static inline struct waiter waiter_for(uint64_t timeout_ns)
{
	return (struct waiter){.deadline = clock_now() + timeout_ns};
}

/* Whether `signal` asks a program to stop waiting, as against a timer tick or a child's exit. */
bool signal_is_stopping(int signal);

bool waiter_heeds(const struct waiter *waiter, int signal);

/* These return 0, or -EINTR or -ETIMEDOUT as the waiter decides. */
int wait_for_fd(int fd, short events, struct waiter *waiter);
int wait_for_mutex(pthread_mutex_t *mutex, struct waiter *waiter);
int wait_for_semaphore(sem_t *semaphore, struct waiter *waiter);
int wait_for_time(uint64_t ns, struct waiter *waiter);

/* Sleeps for one tick at most. Returns 1 if any of them is ready, else as those do. */
int wait_a_tick(struct pollfd *watched, size_t count, struct waiter *waiter);

/* Sets how long this process's threads spin; 0 turns it off. */
void spin_set_limit(uint64_t ns);
uint64_t spin_limit(void);

struct spin {
	uint64_t until;
};

/* Called after each fruitless poll. Lets other threads run, and says whether to poll again. */
bool spin_again(struct spin *spin);

/*
 * While a server can reach a program's own memory, the thread that lent it must run no signal
 * handler and must not be cancelled. Either could leave the call for good, and the program would
 * then use that memory for something else.
 */
#pragma once

#include "core/wait.h"

struct hush {
	bool is_on;
	pthread_t thread;
	sigset_t mask; /* the program's */
	int cancel_state;
};

/* False for a while after a handler was due, so that a timer can't break every attempt. */
bool hush_is_welcome(void);

void hush_begin(struct hush *hush);

/* Whether it is on, and for this thread. */
bool hush_holds(const struct hush *hush);

/*
 * Whether a handler waits to run; `waiter` is told as if it had. Signals that have no handler take
 * their course here.
 */
bool hush_must_end(const struct hush *hush, struct waiter *waiter);

/* It may never return. */
void hush_end(struct hush *hush);

/*
 * What the wrappers share. Each passes what LIBIO leaves alone to the next definition of its own
 * name, which is another preload's or libc's. libc has a second name for most calls, ending in 64,
 * so wrappers are stamped out by macros.
 */
#pragma once

#include <errno.h>
#include <sys/types.h>

#include "libio/call.h"

_Static_assert(sizeof(off_t) == 8, "LIBIO needs a 64-bit system");

struct next {
	const char *name;
	void *function; /* threads that race to set it all store the same */
};

#define EXPORTED __attribute__((visibility("default")))

/* Starts a wrapper's definition. */
#define WRAPPER(type, name, ...)                                                                   \
	static struct next next_##name __attribute__((section("libio_next"), used)) = {#name, 0};  \
	EXPORTED type name(__VA_ARGS__); /* NOLINT(readability-redundant-declaration) */           \
	EXPORTED type name(__VA_ARGS__)

/* Takes the parentheses off a list of parameters or arguments. */
#define UNWRAP(...) __VA_ARGS__

#define NEXT(name) ((__typeof__(name) *)(next_##name.function ?: next_find(&next_##name)))

void *next_find(struct next *next);

/* Done at the start, since dlsym is not safe in a signal handler. */
void next_find_all(void);

/* Evaluates `real_call` only if `attempt` gives TO_KERNEL. */
#define OR_ELSE(attempt, real_call)                                                                \
	({                                                                                         \
		ssize_t outcome = (attempt);                                                       \
		outcome == TO_KERNEL ? (real_call) : posix_result(outcome);                        \
	})

static inline ssize_t posix_result(ssize_t result)
{
	if (result >= 0)
		return result;
	errno = (int)-result;
	return -1;
}

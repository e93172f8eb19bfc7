/* The few macros that every part uses. */
#pragma once

#include <pthread.h>
#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define UNUSED __attribute__((unused))
#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))

/* Each use gets names of its own, so that these can nest. */
#define CHOOSE_AS(a, order, b, number)                                                             \
	({                                                                                         \
		__auto_type first_##number = (a);                                                  \
		__auto_type second_##number = (b);                                                 \
		first_##number order second_##number ? first_##number : second_##number;           \
	})
#define CHOOSE(a, order, b, number) CHOOSE_AS(a, order, b, number)
#define min(a, b) CHOOSE(a, <, b, __COUNTER__)
#define max(a, b) CHOOSE(a, >, b, __COUNTER__)

static inline void free_at_exit(void *pointer)
{
	free(*(void **)pointer);
}

static inline void close_at_exit(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}

static inline void unlock_at_exit(pthread_mutex_t **mutex)
{
	pthread_mutex_unlock(*mutex);
}

/* Released when the variable goes out of scope. */
#define AUTO_FREE __attribute__((cleanup(free_at_exit)))
#define AUTO_CLOSE __attribute__((cleanup(close_at_exit)))

/* Holds `mutex` until the end of the enclosing block. */
#define LOCKED(mutex)                                                                              \
	pthread_mutex_t *held_mutex __attribute__((cleanup(unlock_at_exit), unused)) = (mutex);    \
	pthread_mutex_lock(held_mutex)

/* Moves a descriptor out of an AUTO_CLOSE variable. */
static inline int take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

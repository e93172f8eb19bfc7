/*
 * A socket kept inside someone else's program, which knows nothing of it and may close it, or put
 * another file on its number, at any time. Such a socket sits out of the way, and is checked
 * against the kernel's cookie for it before each use. That needs no hook in close, dup2 or
 * close_range, and so holds for raw system calls too.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Above what shells and programs pick by hand, and low enough to keep the kernel's table small. */
#define GUEST_HIGH_FD 768

/*
 * Once a process has threads, the kernel pauses for milliseconds each time that its table of
 * descriptors grows. This has it grow now, to take in `number`: dup3 does so before it fails.
 */
static inline void grow_descriptor_table(int number)
{
	int saved_errno = errno;

	syscall(SYS_dup3, -1, number, 0);
	errno = saved_errno;
}

/* That, for a guest's numbers. */
void guest_make_room(void);

/* Moves `fd` to a high number and returns that, or closes it and returns an error. */
int guest_move_aside(int fd);

/* The same for a socket, whose cookie it gives too. */
int guest_adopt(int fd, uint64_t *cookie);

bool guest_still_owns(int fd, uint64_t cookie);

/*
 * A descriptor that is no socket, and so has no cookie. It is marked with a signal that it never
 * sends, which tells it from the program's files; a table tells it from the guest's later ones.
 */
struct lodging {
	int fd;
	uint32_t serial; /* 0 if it needs no guarding */
};

/* For a guest, moves `*fd` aside. The lodging has it even after an error. */
int lodging_begin(struct lodging *lodging, int *fd, bool guest);
bool lodging_holds(const struct lodging *lodging);

/* Closes the descriptor, if it is still the same. */
void lodging_end(struct lodging *lodging);

/*
 * Whether the caller may use malloc and dlopen. It may not in a signal handler, which might have
 * interrupted either, or while guest_set_early() says that libc has yet to start.
 */
bool guest_may_allocate(void);
void guest_set_early(bool early);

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

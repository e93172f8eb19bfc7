/*
 * A socket kept inside someone else's program, which knows nothing of it and may close it, or put
 * another file on its number, at any time. Such a socket sits out of the way, and is checked
 * against the kernel's cookie for it before each use. That needs no hook in close, dup2 or
 * close_range, and so holds for raw system calls too.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Moves `fd` to a high number and returns that, or closes it and returns an error. */
int guest_move_aside(int fd);

/* The same for a socket, whose cookie it gives too. */
int guest_adopt(int fd, uint64_t *cookie);

bool guest_still_owns(int fd, uint64_t cookie);

/*
 * A socket kept inside someone else's program, which knows nothing of it and may close it, or put
 * another file on its number, at any time. Such a socket sits out of the way, and is checked
 * against the kernel's cookie for it before each use. That needs no hook in close, dup2 or
 * close_range, and so holds for raw system calls too.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Above what shells and programs pick by hand, and low enough to keep the kernel's table small. */
#define GUEST_HIGH_FD 768

/* Moves `fd` to a high number. Returns that and its cookie, or closes it and returns an error. */
int guest_adopt(int fd, uint64_t *cookie);

bool guest_still_owns(int fd, uint64_t cookie);

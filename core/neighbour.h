#pragma once

#include <sys/types.h>

/* Who owns the other end of a TCP connection, if that is on this machine and still open. */
int neighbour_uid(int socket, uid_t *uid);

/* A descriptor that goes along with bytes on a Unix socket. */
#pragma once

#include <sys/types.h>

/* Both are as send(2) and recv(2), with no SIGPIPE. `fd` is -1 if there is none. */
ssize_t send_with_descriptor(int socket, const void *bytes, size_t size, int fd);
ssize_t receive_with_descriptor(int socket, void *bytes, size_t room, int flags, int *fd);

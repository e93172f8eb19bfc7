/* Links over stream sockets. */
#pragma once

#include "core/link.h"

#define STREAM_HEADER_SIZE 24

/* Takes over `fd`, a connected, non-blocking socket. `cookie` is a guest's, else 0. */
int stream_link_new(int fd, uint64_t cookie, struct link **link);

/*
 * Bulk data on its way between a link and a descriptor. A large one lies in a pipe, as references
 * to the kernel's own pages, and is never copied into the process. A small one lies in memory. Each
 * server thread has one, and reuses it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "core/util.h"

#define PAYLOAD_MAX MIB

/* Below this, a copy is cheaper than a splice. */
#define PAYLOAD_SPLICE_MIN (32 * KIB)

struct payload {
	size_t length;
	const char *data; /* NULL while the bytes are in the pipe */
	char *memory;	  /* PAYLOAD_MAX bytes for anyone to fill */
	int pipe[2];	  /* -1 if none could be had */
	bool has_descriptor;
	int descriptor; /* to go along on a local link; the payload owns it */
};

int payload_init(struct payload *payload);
void payload_destroy(struct payload *payload);

/* Drops whatever it holds. */
void payload_clear(struct payload *payload);

/* Declares the first `length` bytes of `memory` its content. */
static inline void payload_filled(struct payload *payload, size_t length)
{
	payload->data = payload->memory;
	payload->length = length;
}

/* Moves the bytes from the pipe, if that is where they are, to memory. */
int payload_flatten(struct payload *payload);

/* Moves the first `length` bytes to `buffer`. */
int payload_take(struct payload *payload, void *buffer, size_t length);

/* Drops the first `length` bytes. */
int payload_skip(struct payload *payload, size_t length);

/* Takes in up to `length` bytes of `fd`; fewer only at its end. */
int payload_read(struct payload *payload, int fd, uint64_t offset, size_t length);

/* Writes all of it to `fd`. After an error, `length` tells how much was left. */
int payload_write(struct payload *payload, int fd, uint64_t offset);

/*
 * LIBIO sends a program's I/O on Spillway mounts straight to the servers. A program needs nothing
 * from this header for that: see libio(7).
 */
#ifndef LIBIO_H
#define LIBIO_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Returns one of this process's counters, by its name in LIBIO_REPORT: "read_bytes", "write_bytes",
 * "metadata_ops", or a reason in "fallbacks". Returns -1 for any other name.
 */
int64_t libio_counter(const char *name);

#ifdef __cplusplus
}
#endif

#endif

/*
 * Finding the host: the HDF5 or NetCDF library that a program itself has loaded. What is preloaded
 * must link neither, since a program may have any version, several, or none.
 */
#pragma once

#include "core/util.h"

#define EXPORTED __attribute__((visibility("default")))

/* For use in the exported function itself. */
#define CALLER __builtin_return_address(0)

/* The host's own `function`, with its type. */
#define HOST(function, caller) ((__typeof__(function) *)host_symbol(#function, caller))

/*
 * What the code at `caller` would have got for `name`, a string constant, without this library.
 * NULL if nothing in the process defines it.
 */
void *host_symbol(const char *name, const void *caller);

/* `name` in the library that holds `address`, or in one that it needs; else NULL. */
void *symbol_near(const void *address, const char *name);

/* The file that holds `address`, for messages. */
const char *library_of(const void *address);

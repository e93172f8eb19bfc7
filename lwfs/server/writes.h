/* Writes, and the fences that end them. */
#pragma once

#include "lwfs/server/exchange.h"

/* Receives and writes the data of a WRITE or a WRITE_STAGED. */
int run_write(struct exchange *exchange);

/* Gives -ECANCELED, and runs nothing, if the request's epoch is before its open's fence. */
int run_unless_fenced(struct exchange *exchange, struct call *call);

/* No write from before a fence runs once that is answered. */
int raise_fence(struct server_open *open, uint64_t epoch);

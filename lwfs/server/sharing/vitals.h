/*
 * A server's own signs of health: how long its storage takes over a few requests of each kind, and
 * how often it fails. Only a handful of requests a second are timed.
 */
#pragma once

#include <stdatomic.h>

#include "lwfs/protocol.h"

/* The numbers are part of the protocol. */
enum sign {
	SIGN_PROBE, /* an answer to the server's own call, by its public address */
	SIGN_LOOKUP,
	SIGN_SMALL_READ,
	SIGN_SMALL_WRITE,
	SIGN_LARGE_READ, /* these two are scaled to 1 MiB */
	SIGN_LARGE_WRITE,
	SIGNS
};

#define VITALS_KEPT 64
#define VITALS_FAILURES 5

/* Starts zeroed. */
struct vitals {
	struct series {
		atomic_int wanted;
		atomic_uint count;
		_Atomic uint64_t took[VITALS_KEPT], ended[VITALS_KEPT];
	} series[SIGNS];
	atomic_uint failures;
	_Atomic uint64_t failed_at[VITALS_FAILURES];
};

struct timing {
	enum sign sign;
	uint64_t size;
	uint64_t started; /* 0 if it is not timed */
};

/* These two go around the storage's work on a request. */
struct timing vitals_begin(struct vitals *vitals, const struct request *request);
void vitals_end(struct vitals *vitals, const struct timing *timing, int error);

void vitals_note(struct vitals *vitals, enum sign sign, uint64_t took, uint64_t now);

/* Asks for some more requests to be timed. Called about every 100 ms. */
void vitals_renew(struct vitals *vitals);

/* What a server tells the others. Times are in nanoseconds, and 0 if not known. */
struct checkup {
	uint64_t lately[SIGNS];	 /* what most of the recent requests took, at least */
	uint64_t usually[SIGNS]; /* the same for the last ones, however old */
	uint32_t ailments;	 /* those that it can tell by itself */
};

void vitals_read(const struct vitals *vitals, uint64_t now, struct checkup *checkup);

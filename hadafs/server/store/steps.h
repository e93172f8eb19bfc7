/*
 * Every change to the name space is a list of steps, each for one member, which all happen or none.
 * A step says what it expects to find, so whoever planned it held no lock meanwhile.
 */
#pragma once

#include "hadafs/server/store/store.h"

enum step_kind {
	STEP_NAME =
		1,   /* `name` led to `file`, or to nothing; make it lead to `target`, or nothing */
	STEP_CREATE, /* make a record from `summary`, `name` and `link` */
	STEP_MOVE, /* the record of `file` loses `name` and gains `new_name`; either may be none */
	STEP_SEAL, /* the directory `file` has no names here, and takes no more */
	STEP_PIN,  /* the directory `file` is, and stays, in that of `name` */
	STEP_SET,  /* give `file` what `flags` pick from `summary` */
	STEP_GIVE, /* the record of `file` is still `record`; it leaves */
	STEP_TAKE, /* `record` arrives */
	STEP_RESTRIPE, /* a stripe of `file` goes from one member to another */
	STEP_DATE,     /* the share of the directory `file` has changed at `time`, or later */
	STEP_LIMIT
};

/* For STEP_SET, beside the SET_ flags of a request. */
#define SET_FLOOR (1 << 16)
#define SET_LAYOUT (1 << 17)
#define SET_NO_SET_ID (1 << 18)

/* For STEP_MOVE: someone may have just looked the name up, and be about to open it. */
#define MOVE_REPLACED 1

/* For STEP_NAME: it only changes keepers or homes. One that leaves had the home in `target`. */
#define NAME_RELOCATES 1

/* For STEP_GIVE and STEP_TAKE: the file may be open. */
#define RECORD_IS_HELD 1

/* For STEP_RESTRIPE: the piece is not coming along. */
#define RESTRIPE_LOST 1

struct step {
	uint32_t kind;
	uint32_t member;
	uint32_t flags;
	uint64_t file;
	struct name name, new_name;
	struct target target;
	struct summary summary;
	const char *link;
	struct wire record; /* in its stored layout */
	uint32_t stripe, from, to;
	struct timespec time;
};

#define STEP_SIZE_MAX (64 + 2 * NAME_MAX + SUMMARY_SIZE_MAX)

void code_step(struct codec codec, struct step *step);

/* Steps through those of an encoded list that are this store's. */
bool step_next(const struct store *store, struct wire *steps, struct step *step);

bool steps_conflict(const struct step *a, const struct step *b);

/* The caller of these holds the mutex. -EAGAIN says that things are no longer as expected. */
int steps_check(struct store *store, struct wire steps);

/* Adds their effect to the batch. */
void steps_apply(struct store *store, struct wire steps);

void clear_set_id(struct attr *attr);

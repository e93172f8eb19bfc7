/* The first step for each file of a batch: keeping what is there, or making a temporary copy. */
#pragma once

#include "hadafs/server/mover/content.h"
#include "hadafs/server/mover/likeness.h"

/* A change within one tick of the kernel's clock for files may leave their times as they were. */
#define CLOCK_TICK (20 * NS_PER_MS)

struct copy {
	struct job job;
	struct result result;
	struct subject *now;
	struct attr source; /* as it was before the copy */
	uint32_t facts;
	struct temporary temporary; /* empty if there is none */
};

struct work {
	struct errand *errand;
	struct sides sides;
	struct copy *copies;
	struct subject *subjects;
	size_t count;
	bool moves, is_dry, needs_closed;
	int no_room;	   /* -ENOSPC or -EDQUOT, once a copy has failed so */
	uint64_t room_due; /* by when the last copy that did not fit has given its room back */
};

/* After an error, `copy->temporary` may name a file that the caller must remove. */
int copy_prepare(struct work *work, struct copy *copy);

/* Gives the reason, if the source can't be copied as it is now. */
int work_check_source(struct work *work, const struct subject *source);

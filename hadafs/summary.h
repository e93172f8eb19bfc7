/* All of a file's record but its items, as a store has it and a query reports it. */
#pragma once

#include "core/clock.h"
#include "core/codec.h"
#include "lwfs/protocol.h"

#define STRIPES_MAX 64

/* The size and the times in the record may be behind those of the pieces. */
#define FILE_LIVE 1

/* A piece that was made is known to be gone. */
#define FILE_LOST 2

/* It is, or lies below, a directory that has a capacity. */
#define FILE_COUNTED 4

/* It is live, and a writer is a process that would notice a restart only at its next call. */
#define FILE_UNWATCHED 8

struct summary {
	struct attr attr; /* nlink counts names, also for a directory */
	uint32_t flags;

	/* A time of a share or a piece is the file's mtime only if it is later than this. */
	struct timespec floor;

	uint64_t parent;      /* of a directory */
	uint32_t stripe_size; /* 0 for the local layout; a directory's is for what is made in it */
	uint32_t stripe_count;
	uint64_t made;	/* a bit for each stripe whose piece must exist */
	uint64_t apart; /* and for each that has moved, perhaps to a member that has another */
	uint16_t stripes[STRIPES_MAX];

	uint64_t quota;	   /* with FILE_COUNTED, that directory's inode number; else 0 */
	uint64_t capacity; /* bytes, in that directory's own summary */
};

#define SUMMARY_SIZE_MAX (184 + 4 * STRIPES_MAX)

/* What a member knows a piece by. */
struct piece_id {
	uint64_t file;
	uint32_t part; /* 0, or for a stripe that lies apart its number plus 1 */
};

static inline struct piece_id piece_of(const struct summary *summary, size_t stripe)
{
	return (struct piece_id){summary->attr.id.ino,
				 summary->apart >> stripe & 1 ? (uint32_t)stripe + 1 : 0};
}

static inline bool summary_has_stripe_on(const struct summary *summary, uint64_t member)
{
	for (uint32_t i = 0; i < summary->stripe_count; i++)
		if (summary->stripes[i] == member)
			return true;
	return false;
}

/* Gives the stripe another member. */
static inline void summary_restripe(struct summary *summary, size_t stripe, unsigned member)
{
	if (summary->stripe_count > 1 && summary->stripes[stripe] != member)
		summary->apart |= UINT64_C(1) << stripe;
	summary->stripes[stripe] = (uint16_t)member;
}

void code_summary(struct codec codec, struct summary *summary);

/* A server's number. */
void code_member(struct codec codec, uint32_t *member);

/* Takes in the latest change to a file's shares or pieces. */
void summary_take_time(struct summary *summary, struct timespec latest);

/*
 * A member's side of a query. Each question is about a list of directories that the bridge has let
 * the user into, and says where the last answer stopped; so a member keeps nothing between them.
 */
#pragma once

#include "hadafs/queries.h"
#include "hadafs/server/mesh/answers.h"

#define SCAN_DIRECTORIES_MAX 65536
#define SCAN_ROOM_MIN (128 * KIB)

/* In a directory's number, for ASK_BRANCHES: only its share is wanted. */
#define BRANCH_IS_CLOSED (UINT64_C(1) << 63)

/* The floor of ASK_LEAVES. */
#define LEAVES_BY_RECORDS 1 /* go through all records, not through these directories' names */
#define LEAVES_AS_SUMS 2

/* An answer to ASK_BRANCHES or ASK_LEAVES is a run of these. */
struct scanned {
	enum {
		SCANNED_ALL,
		SCANNED_SO_FAR, /* go on from `offset` and `position` */
		SCANNED_NAME,
		SCANNED_SHARE,
		SCANNED_SUM,
	} kind;
	uint32_t directory; /* its place in the list */
	uint64_t offset, position;
	struct listed listed;
	struct share share;
	struct sum sum;
};

void code_scanned(struct codec codec, struct scanned *scanned);

/* The answer to ASK_MOVES. */
struct moves {
	uint64_t count;
	uint64_t records; /* roughly */
	uint32_t is_busy;
};

void code_moves(struct codec codec, struct moves *moves);

int scans_on_moves(struct inquiry *inquiry);

/* Gives the directories' shares, and the directories in them. */
int scans_on_branches(struct inquiry *inquiry);

/* Gives their other files. The list is sorted, and a filter comes before it. */
int scans_on_leaves(struct inquiry *inquiry);

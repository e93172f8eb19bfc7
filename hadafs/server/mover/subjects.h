/* Files as the mover finds them: by path, in listings, and many at a time from their homes. */
#pragma once

#include "hadafs/server/mover/side.h"

enum {
	FACT_XATTRS = 1 << 0,  /* it may have some */
	FACT_LIVE = 1 << 1,    /* its size and times are its pieces' */
	FACT_WRITERS = 1 << 2, /* it is open for writing */
	FACT_ONE_PIECE = 1 << 3,
	FACT_ROOT = 1 << 4, /* it is its `directory`, which has the name only where it is mounted */
	FACT_UNSURE = 1 << 5, /* after a failure, a writer may yet announce itself */
};

struct subject {
	struct file_ref directory;
	const char *name;
	int error;
	struct attr attr; /* a HADAFS directory's has the times of its record alone */
	uint32_t facts;
	uint16_t home;
	uint16_t holder; /* of its first piece */
};

/*
 * Brings each up to date, or sets its error. Those that have one are left alone. It is quickest
 * for those whose id and home are still right.
 */
void subjects_examine(struct side *side, struct subject *subjects, size_t count);

/* Examines it again while it has FACT_UNSURE, for as long after `start` as that can rightly last.
 */
void subject_await_writers(struct side *side, struct subject *subject, uint64_t start,
			   const atomic_bool *is_cancelled);

/* Answers MOVE_FACTS. */
int facts_answer(struct store *store, struct wire asked, struct wire *answer);

/* Whether the bridge would let the side's user do that to the file. */
int side_check_access(struct side *side, const struct attr *attr, unsigned wanted);

/* It owns the names. */
struct listing {
	struct subject *each;
	size_t count;
};

void listing_free(struct listing *listing);
#define AUTO_LISTING(name) __attribute__((cleanup(listing_free))) struct listing name = {0}

struct subject *listing_add(struct listing *listing, struct file_ref directory, const char *name);

/*
 * Adds a directory's entries; without `examines`, only their names and types. After an error, it
 * has those that could be had.
 */
int listing_read(struct side *side, struct file_ref directory, bool examines,
		 struct listing *listing);

/* Where a path ends. */
struct spot {
	struct file_id directory_id;
	char directory[PATH_MAX]; /* with no links in it */
	char name[NAME_MAX + 1];  /* in that; "" if the path leads to the directory itself */
};

/*
 * Follows the links on the way. With `enters`, or a final slash, it goes into the last part too, if
 * that leads to a directory. An absolute link must lead to below `root`, or the export.
 */
int spot_find(struct side *side, const char *root, const char *path, bool enters,
	      struct spot *spot);

static inline struct file_ref spot_directory(const struct spot *spot)
{
	return (struct file_ref){spot->directory_id, spot->directory};
}

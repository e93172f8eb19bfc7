/*
 * An expression of find's, as servers and hadash both evaluate it. A server may not know enough to
 * decide, and then passes the file on; hadash has the last word, and runs the actions.
 */
#pragma once

#include "hadafs/summary.h"

#define FILTER_TERMS_MAX 4096
#define FILTER_SIZE_MAX (256 * KIB) /* encoded */

enum term_kind {
	TERM_TRUE,
	TERM_FALSE,
	TERM_NAME, /* these two match `text`; with `low`, in any letter case */
	TERM_PATH,
	TERM_TYPE, /* `low` has a bit for each type, at st_mode >> 12 */
	TERM_SIZE, /* these five hold from `low` to `high` */
	TERM_UID,
	TERM_GID,
	TERM_LINKS,
	TERM_INODE,
	TERM_ATIME, /* and these three from `first` to `last` */
	TERM_MTIME,
	TERM_CTIME,
	TERM_MODE, /* the bits `high` of the mode are `low` */
	TERM_EMPTY,
	TERM_SERVER, /* a piece is on member `low` */
	TERM_LOST,
	TERM_ACTION, /* `low` and `text` are hadash's business */
	TERM_NOT,
	TERM_AND,
	TERM_OR,
	TERM_LIMIT
};

struct term {
	uint32_t kind;
	uint32_t needs_locale; /* the pattern is one that only hadash can match */
	uint64_t low, high;
	struct timespec first, last;
	const char *text;
	uint32_t span; /* the terms that make it up, itself included */
};

/* In postfix order. It does not own its texts. */
struct filter {
	uint32_t count;
	struct term *terms;
};

/* Gives -E2BIG, or -EINVAL if an operator lacks its operands. */
int filter_add(struct filter *filter, struct term term);
void filter_free(struct filter *filter);

/* One that is read is whole, or fails the wire. */
void code_filter(struct codec codec, struct filter *filter);

struct candidate {
	const char *name;
	const char *path;	       /* NULL if it is not known here */
	const struct summary *summary; /* if that is live, its size and times are not known */
	bool has_entries;

	/* hadash's, where all is known. It runs an action. */
	void (*act)(struct candidate *candidate, const struct term *action);
};

/* Says whether an action has run; or without `act`, whether one might. */
bool filter_run(const struct filter *filter, struct candidate *candidate);

/* Finding the #BB_LUA lines of a script, as Slurm does, and cutting each into words. */
#pragma once

#include "spillway/job/plan.h"

#define DIRECTIVE "#BB_LUA"
#define WORDS_MAX 8

struct word {
	char *key;
	char *value; /* NULL if it has no "="; without its quotes, and with symbols replaced */
	bool has_wildcard, has_variable; /* that a shell would have expanded */
	bool is_bare;			 /* it has no quote or symbol, and no tab follows it */
};

/* Starts zeroed, but for the first three. */
struct lines {
	const char *at, *end;
	const struct reading *reading;

	unsigned count;	  /* of the lines read so far */
	unsigned command; /* the line that ended the comments at the top, or 0 */

	/* The latest directive. */
	unsigned number;
	char text[PLAN_TEXT_MAX];
	size_t word_count;
	struct word words[WORDS_MAX];
	char room[PLAN_TEXT_MAX];
};

/* Returns 1 for a directive, 0 at the end, or -EINVAL. */
int lines_next(struct lines *lines, struct problem *problem);

/* Says what is wrong with the latest directive, and returns -EINVAL. */
int lines_refuse(const struct lines *lines, struct problem *problem, const char *format, ...)
	PRINTF_LIKE(3, 4);

/* From find's words to a filter. Sizes and times are rounded as GNU find rounds them. */
#pragma once

#include "core/problem.h"
#include "hadafs/filter.h"

#define EXPRESSION_DEPTH_MAX 256 /* of parentheses and negations */

/* The `low` of an action. */
enum action {
	ACTION_PRINT,
	ACTION_PRINT0,
	ACTION_PRINTF, /* `text` is the format */
};

struct expression {
	/* Set by the caller. The two functions fill the problem when they fail. */
	struct timespec now;
	int (*mtime_of)(struct expression *self, const char *path, struct timespec *mtime,
			struct problem *problem);
	int (*server_of)(struct expression *self, const char *name, uint64_t *number,
			 struct problem *problem);

	struct filter filter; /* it points into the words */
	uint32_t least_depth, greatest_depth;
	bool wants_json;
};

/*
 * `words` ends with NULL. Gives -EINVAL for what is no expression. Either way, the caller frees the
 * filter.
 */
int expression_parse(struct expression *expression, char *const *words, struct problem *problem);

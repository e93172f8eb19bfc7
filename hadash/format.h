/* The formats of -printf, and the words for a file's attributes. */
#pragma once

#include <stdio.h>

#include "core/problem.h"
#include "hadafs/queries.h"

/* By st_mode >> 12, as find has them. */
#define TYPE_LETTERS "UpcUdUbUfUlUsUUU"

int format_check(const char *format, struct problem *problem);

struct formatted {
	const struct sighting *file;
	const char *top; /* the path that the search started from */

	/* Gives a link's target. */
	const char *(*target_of)(struct formatted *self);
};

/* The format has passed the check. */
void format_print(FILE *out, const char *format, struct formatted *subject);

struct label {
	char text[64];
};

/* "drwxr-xr-x" */
struct label mode_label(uint32_t mode);

/* A name, or else the number. */
struct label user_label(uint32_t uid);
struct label group_label(uint32_t gid);

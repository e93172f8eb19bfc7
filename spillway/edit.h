#pragma once

#include "core/problem.h"

/*
 * Sets one key in `*text`, a valid config from malloc(), and leaves every other line as it is.
 * A key that isn't there yet goes first in its section.
 */
int edit_config(char **text, const char *section, const char *key, const char *value,
		struct problem *problem);

/* Removes the headers and keys of `section`, and leaves comments. */
int edit_drop_section(char **text, const char *section, struct problem *problem);

/* The syntax of a config file: sections, keys, quotes and comments, but not what any of it means.
 */
#pragma once

#include <stdbool.h>

#include "core/problem.h"

#define INIFILE_MAX_SIZE (4 * MIB)
#define INIFILE_MAX_LINE (64 * KIB)

/* A "key = value" line, or a "[section]" line, which has neither. */
struct inifile_entry {
	unsigned line;	     /* from 1 */
	const char *section; /* "" before the first */
	const char *key;
	const char *value; /* without its quotes and comment */
};

/* Returns 0, or a negative errno and a `problem`, to which the file and line will be added. */
typedef int inifile_visitor(void *context, const struct inifile_entry *entry,
			    struct problem *problem);

/* Reads the whole of `path`, which may be a pipe, and adds a NUL. The caller frees `*text`. */
int inifile_read(const char *path, char **text, size_t *size, struct problem *problem);

/* Shows `visit` each entry in order, until the first error. `path` is only for messages. */
int inifile_parse(const char *path, const char *text, size_t size, inifile_visitor *visit,
		  void *context, struct problem *problem);

/* False if `value` has a control character, which no quoting can carry. */
bool inifile_can_hold(const char *value);

/* Writes such a value so that inifile_parse() reads it back. */
void inifile_write_value(FILE *out, const char *value);

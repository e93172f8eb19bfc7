/* Printing text that came from a user or a peer, so that it stays text. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "core/util.h"

/* Prints one line on stdout, with control characters escaped. */
void print_line(const char *format, ...) PRINTF_LIKE(1, 2);

/* Prints and releases `document`. Returns the exit status. */
int print_json(json_t *document);

/* `text` as a JSON string. Bytes that aren't UTF-8, which JSON can't carry, become \xNN. */
json_t *json_text(const char *text);

/* JSON's integers are signed, so a count stops at the largest. */
static inline json_t *json_count(uint64_t count)
{
	return json_integer(count > INT64_MAX ? INT64_MAX : (json_int_t)count);
}

/* `word` as a shell would need it typed. The caller frees it. NULL if memory ran out. */
char *shell_quote(const char *word);

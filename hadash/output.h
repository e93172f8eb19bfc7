/* Printing names, which may hold any byte, so that they stay what they are. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "core/util.h"

/* Prints a name as it is; on a terminal, with whatever could drive that escaped. */
void print_name(const char *name);

/*
 * Sets `key` to `name`. JSON can't carry bytes that are not UTF-8. So such a name has \xNN in their
 * place, and is given exactly under KEY_base64.
 */
void json_set_name(json_t *object, const char *key, const char *name);

/* Prints `document` on one line, and releases it. */
void json_print(json_t *document);

/* An array that is printed as it grows, an element on each line. It starts zeroed. */
struct json_list {
	bool has_begun;
};

/* Releases `element`. */
void json_list_add(struct json_list *list, json_t *element);
void json_list_end(struct json_list *list);

/* `bytes` in units, rounded up. With unit 0, as `du -h` has it: "1.5G". */
struct amount_label {
	char text[24];
};

struct amount_label amount_label(uint64_t bytes, uint64_t unit);

/* Ends the command if `memory`, which it returns, is NULL. */
void *must_have(void *memory);

/* Says "PATH: what the negative errno means", and returns EXIT_FAILURE. */
int complain(const char *path, int error);

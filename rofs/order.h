/* A start-up order, as `rofs trace` writes it: a path to a line, relative to the image's top. */
#pragma once

#include <stdbool.h>
#include <uthash.h>

#include "core/problem.h"

#define ORDER_HEADER "# rofs trace 1"
#define ORDER_MAX_SIZE (16 * MIB)

/* A table that keeps the order in which paths were added. NULL is an empty one. */
struct order {
	UT_hash_handle hh;
	unsigned place; /* from 0 */
	bool is_found;	/* for its user to set */
	char path[];
};

/* A path that is there already keeps its place. */
int order_add(struct order **order, const char *path, size_t length);
struct order *order_find(struct order *order, const char *path);
void order_free(struct order **order);

/* The caller frees `*order`, even after a failure. */
int order_parse(const char *text, size_t size, struct order **order, struct problem *problem);

/* Leaves out the paths that a line can't hold. */
void order_write(const struct order *order, FILE *out);

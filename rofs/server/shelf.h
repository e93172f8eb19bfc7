/* The files of a store. */
#pragma once

#include "core/setup/path.h"
#include "rofs/image.h"

#define SHELF_FORMAT 1

/* With `create`, makes the store if need be, and returns a descriptor that locks it. */
int shelf_open(const char *directory, bool create, struct problem *problem);

/* As DIRECTORY/ID.SUFFIX. */
struct path shelf_path(const char *directory, const char *id, const char *suffix);

/* Shows `visit` each record, and clears away what a crash has left. */
int shelf_load(const char *directory,
	       int (*visit)(void *context, const struct image *image, bool is_whole), void *context,
	       struct problem *problem);

/* Makes a record durable, with every rename before it. */
int shelf_save(const char *directory, const struct image *image, bool is_damaged,
	       struct problem *problem);

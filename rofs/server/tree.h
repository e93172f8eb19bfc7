/* A look through the directory that an image is to be made of, with its user's rights. */
#pragma once

#include "rofs/order.h"
#include "rofs/server/visit.h"

struct tree {
	int directory;
	char top[PATH_MAX]; /* where that was found, for messages */
	struct order *order;
	bool is_quick;	  /* to be packed by plain LZ4 */
	FILE *priorities; /* gets a sort file for mksquashfs, if there is an order */

	uint64_t entries;
	uint64_t ordered; /* of its files, those that the order names */
	struct closed_files with_acl;
};

/* Notes in `image` which files are private. Fails at whatever the user can't read. */
int tree_survey(struct visit *visit, struct tree *tree, struct image *image);

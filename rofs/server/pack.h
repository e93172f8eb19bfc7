#pragma once

#include "rofs/server/tree.h"

/* Runs mksquashfs on a tree that has been surveyed, with the rights of `as`, into `draft`. */
int pack(struct visit *visit, const struct tree *tree, const struct credential *as, uint64_t room,
	 const struct draft *draft);

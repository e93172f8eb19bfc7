/*
 * The directory that an image is built from. Its user can put a symbolic link in the place of any
 * part of it at any moment. So it is held by a descriptor, which is what gets checked, and is read
 * through a private copy of its mount on which the kernel follows no link.
 */
#pragma once

#include "rofs/server/tree.h"

/* Sets the tree's `top` and `directory`. The thread acts as the user. */
int source_find(struct visit *visit, const char *sources, const char *asked, struct tree *tree);

/* Puts the copy in the place of `directory`, if there is anything to keep the user from. */
int source_confine(struct visit *visit, const char *sources, struct tree *tree);

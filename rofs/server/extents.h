#pragma once

#include "rofs/image.h"
#include "rofs/order.h"

/*
 * Finds what a mount of the squashfs image at `path` should fetch at once: its tables, and then the
 * files of `order` that were found. These are only hints, so it does not fail.
 */
void extents_find(const char *path, const struct order *order, struct image *image);

/* A set of byte ranges: those that an open file has locked. Zeroed, it is empty. */
#pragma once

#include "lwfs/protocol.h"

struct ranges {
	struct range {
		uint64_t first, last;
	} * items;
	size_t count;
};

/* Sees to it that the next ranges_apply() needs no memory. Gives -ENOLCK. */
int ranges_reserve(struct ranges *ranges);

/* Adds the range of `lock`, or takes it away if that is an unlock. */
void ranges_apply(struct ranges *ranges, const struct lock *lock);

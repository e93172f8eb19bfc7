#include "hadafs/client/ranges.h"

#include <errno.h>

/* A change splits at most one range, and adds its own. */
#define MOST_ADDED 2

int ranges_reserve(struct ranges *ranges)
{
	struct range *items =
		reallocarray(ranges->items, ranges->count + MOST_ADDED, sizeof(*items));

	if (!items)
		return -ENOLCK;
	ranges->items = items;
	return 0;
}

void ranges_apply(struct ranges *ranges, const struct lock *lock)
{
	struct range *items = ranges->items;

	for (size_t i = ranges->count; i--;) {
		struct range old = items[i];

		if (old.last < lock->first || old.first > lock->last)
			continue;
		items[i] = items[--ranges->count];
		if (old.first < lock->first)
			items[ranges->count++] = (struct range){old.first, lock->first - 1};
		if (old.last > lock->last)
			items[ranges->count++] = (struct range){lock->last + 1, old.last};
	}
	if (lock->type != LOCK_TYPE_NONE)
		items[ranges->count++] = (struct range){lock->first, lock->last};
}

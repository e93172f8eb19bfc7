#include "bench/program/box.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "core/setup/size.h"
#include "core/util.h"

int extent_parse(const char *text, struct extent *extent)
{
	char copy[64];
	char *rest = copy;

	if (snprintf(copy, sizeof(copy), "%s", text) >= (int)sizeof(copy))
		return -EINVAL;
	for (int axis = 0; axis < AXES; axis++)
		if (!rest || number_parse(strsep(&rest, "x"), 0, UINT64_MAX, &extent->along[axis]))
			return -EINVAL;
	return !rest && extent_is_sound(extent) ? 0 : -EINVAL;
}

bool extent_is_sound(const struct extent *extent)
{
	for (int axis = 0; axis < AXES; axis++)
		if (!extent->along[axis] || extent->along[axis] > LONGEST_SIDE)
			return false;
	return true;
}

uint64_t extent_volume(const struct extent *extent)
{
	return extent->along[0] * extent->along[1] * extent->along[2];
}

struct box box_of_block(const struct extent *grid, const struct extent *cut, uint64_t number)
{
	struct box block;

	for (int axis = 0; axis < AXES; axis++) {
		uint64_t cells = grid->along[axis], blocks = cut->along[axis];
		uint64_t index = number % blocks;

		block.start[axis] = cells * index / blocks;
		block.size.along[axis] = cells * (index + 1) / blocks - block.start[axis];
		number /= blocks;
	}
	return block;
}

static uint64_t end_of(const struct box *box, int axis)
{
	return box->start[axis] + box->size.along[axis];
}

struct box box_widen(const struct box *box, uint64_t margin, const struct extent *grid)
{
	struct box wide;

	for (int axis = 0; axis < AXES; axis++) {
		uint64_t end = min(end_of(box, axis) + margin, grid->along[axis]);

		wide.start[axis] = box->start[axis] - min(margin, box->start[axis]);
		wide.size.along[axis] = end - wide.start[axis];
	}
	return wide;
}

struct box box_overlap(const struct box *a, const struct box *b)
{
	struct box both;

	for (int axis = 0; axis < AXES; axis++) {
		uint64_t end = min(end_of(a, axis), end_of(b, axis));

		both.start[axis] = max(a->start[axis], b->start[axis]);
		both.size.along[axis] = end - min(end, both.start[axis]);
	}
	return both;
}

uint64_t box_rows(const struct box *box)
{
	return box->size.along[1] * box->size.along[2];
}

uint64_t box_row_position(const struct box *part, uint64_t row, const struct box *whole)
{
	uint64_t x = part->start[0] - whole->start[0];
	uint64_t y = part->start[1] - whole->start[1] + row % part->size.along[1];
	uint64_t z = part->start[2] - whole->start[2] + row / part->size.along[1];

	return (z * whole->size.along[1] + y) * whole->size.along[0] + x;
}

/* Boxes of cells in a 3-D grid, and cutting a grid into blocks. Axis 0, x, varies fastest. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define AXES 3
#define LONGEST_SIDE 100000

/* The size of a grid in cells, or of a cut in blocks. */
struct extent {
	uint64_t along[AXES];
};

struct box {
	uint64_t start[AXES];
	struct extent size;
};

/* Reads "200x160x200". Gives -EINVAL unless extent_is_sound() holds. */
int extent_parse(const char *text, struct extent *extent);

/* Whether it is not empty, and so small that no sum of its bytes overflows. */
bool extent_is_sound(const struct extent *extent);
uint64_t extent_volume(const struct extent *extent);

/* Block `number` of `grid` under `cut`. Blocks differ by at most a cell along each axis. */
struct box box_of_block(const struct extent *grid, const struct extent *cut, uint64_t number);

/* `box` with `margin` more cells on each side, as far as `grid` goes. */
struct box box_widen(const struct box *box, uint64_t margin, const struct extent *grid);

/* The cells in both, which may be none. */
struct box box_overlap(const struct box *a, const struct box *b);

/* A row is a box's cells along x. */
uint64_t box_rows(const struct box *box);

/* Where row `row` of `part` starts among the cells of `whole`, which contains it. */
uint64_t box_row_position(const struct box *part, uint64_t row, const struct box *whole);

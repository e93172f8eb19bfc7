#include "bench/program/block.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "bench/program/pattern.h"

/* Values are whole numbers that a double holds exactly, with room for the steps. */
#define VALUE_BITS 48

int block_init(struct block *block, const struct extent *grid, const struct extent *cut, int rank,
	       struct problem *problem)
{
	block->own = box_of_block(grid, cut, rank);
	block->held = box_widen(&block->own, GHOST_CELLS, grid);

	size_t field_size = extent_volume(&block->held.size) * sizeof(double);

	block->cells = pattern_buffer(FIELDS * field_size);
	block->packed = block->cells ? pattern_buffer(field_size) : NULL;
	if (!block->packed)
		return problem_set(problem, -ENOMEM,
				   "out of memory; use a smaller grid, or more processes");
	return 0;
}

void block_free(struct block *block)
{
	free(block->cells);
	free(block->packed);
}

static double *row_of(const struct block *block, int field, const struct box *part, uint64_t row)
{
	return block->cells + field * extent_volume(&block->held.size) +
	       box_row_position(part, row, &block->held);
}

/* The number in the whole grid of the first cell of a held row. */
static uint64_t first_cell(const struct block *block, const struct extent *grid, uint64_t row)
{
	return box_row_position(&block->held, row, &(struct box){.size = *grid});
}

static double value_of(const struct simulation *simulation, int field, uint64_t cell)
{
	uint64_t state = simulation->key + cell * FIELDS + field;

	return (double)((pattern_random(&state) >> (64 - VALUE_BITS)) + simulation->step);
}

void block_fill(struct block *block, const struct simulation *simulation)
{
	for (int field = 0; field < FIELDS; field++) {
		for (uint64_t row = 0; row < box_rows(&block->held); row++) {
			double *cells = row_of(block, field, &block->held, row);
			uint64_t first = first_cell(block, &simulation->grid, row);

			for (uint64_t x = 0; x < block->held.size.along[0]; x++)
				cells[x] = value_of(simulation, field, first + x);
		}
	}
}

void block_step(struct block *block)
{
	uint64_t count = FIELDS * extent_volume(&block->held.size);

	for (uint64_t i = 0; i < count; i++)
		block->cells[i] += 1;
}

static int wrong_cell(const struct extent *grid, int field, uint64_t cell, const char *path,
		      struct problem *problem)
{
	uint64_t row = cell / grid->along[0];

	return problem_set(problem, -EILSEQ,
			   "%s: wrong data in field %d at cell %" PRIu64 ",%" PRIu64 ",%" PRIu64
			   ": damaged, misplaced or from another run; it is kept to inspect",
			   path, field, cell % grid->along[0], row % grid->along[1],
			   row / grid->along[1]);
}

int block_verify(const struct block *block, const struct simulation *simulation, const char *path,
		 struct problem *problem)
{
	for (int field = 0; field < FIELDS; field++) {
		for (uint64_t row = 0; row < box_rows(&block->held); row++) {
			const double *cells = row_of(block, field, &block->held, row);
			uint64_t first = first_cell(block, &simulation->grid, row);

			for (uint64_t x = 0; x < block->held.size.along[0]; x++)
				if (cells[x] != value_of(simulation, field, first + x))
					return wrong_cell(&simulation->grid, field, first + x, path,
							  problem);
		}
	}
	return 0;
}

void block_pack(struct block *block, int field, const struct box *part)
{
	uint64_t width = part->size.along[0];

	for (uint64_t row = 0; row < box_rows(part); row++)
		memcpy(block->packed + row * width, row_of(block, field, part, row),
		       width * sizeof(double));
}

void block_unpack(struct block *block, int field, const struct box *part)
{
	uint64_t width = part->size.along[0];

	for (uint64_t row = 0; row < box_rows(part); row++)
		memcpy(row_of(block, field, part, row), block->packed + row * width,
		       width * sizeof(double));
}

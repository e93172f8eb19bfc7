/*
 * One rank's share of a mock simulation: five fields on a block of the grid, and on the ghost cells
 * around it. A cell starts from a value that depends on the run's key, its field and its place, and
 * each step adds 1. So any rank can tell what any cell must hold, however the grid was cut.
 */
#pragma once

#include "bench/program/box.h"
#include "core/problem.h"

#define FIELDS 5
#define GHOST_CELLS 4

/* What all ranks agree on. A checkpoint starts with it. */
struct simulation {
	uint64_t key;
	uint64_t step;
	struct extent grid;
	struct extent cut;
};

struct block {
	struct box own;
	struct box held; /* with the ghost cells */
	double *cells;	 /* each field in turn, over `held` */
	double *packed;	 /* room for one field, on its way to or from a file */
};

/* The caller frees `block` even after an error. */
int block_init(struct block *block, const struct extent *grid, const struct extent *cut, int rank,
	       struct problem *problem);
void block_free(struct block *block);

void block_fill(struct block *block, const struct simulation *simulation);
void block_step(struct block *block);

/* Checks every cell, ghosts too. `path` is for the message. */
int block_verify(const struct block *block, const struct simulation *simulation, const char *path,
		 struct problem *problem);

/* Copy `part` of one field to and from `packed`. */
void block_pack(struct block *block, int field, const struct box *part);
void block_unpack(struct block *block, int field, const struct box *part);

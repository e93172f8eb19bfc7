/*
 * A checkpoint in files. Each file is a 4 KiB header and then a box of the grid, field by field,
 * without ghost cells. A shared file's box is the whole grid, and a rank's own file's is its block.
 */
#pragma once

#include "bench/program/block.h"
#include "bench/program/pass.h"

/* These use the API, the path, `file_per_process` and `sync` of `workload`. */

/* Every rank calls it. Adds to `transfers` the number that it makes. */
int snapshot_save(const struct workload *workload, const struct simulation *simulation, int rank,
		  struct block *block, uint64_t *transfers, struct problem *problem);

/* Reads the header of the first file. */
int snapshot_describe(const struct workload *workload, struct simulation *saved,
		      struct problem *problem);

/* Fills `block` and its ghost cells, from whichever files hold them. */
int snapshot_load(const struct workload *workload, const struct simulation *saved,
		  struct block *block, uint64_t *transfers, struct problem *problem);

/* Removes the files, with each rank of `team` doing a share. */
int snapshot_discard(const struct team *team, const struct workload *workload,
		     const struct simulation *saved, struct problem *problem);

/*
 * One pass of every rank over its share of the data, from open to close.
 *
 * The layout is IOR's. A file is a row of segments. In a shared file each segment holds one block
 * for every rank; in a rank's own file it is just that rank's block. A block is cut into transfers.
 */
#pragma once

#include <limits.h>

#include "bench/program/api.h"
#include "bench/program/team.h"

/* A path that is too long stays too long with its suffix, and so is refused rather than cut. */
#define PATH_ROOM (PATH_MAX + 16)

struct workload {
	const struct api *api;
	const char *path;
	uint64_t transfer_size;
	uint64_t block_size;
	uint64_t segments;
	bool file_per_process;
	bool collective;
	bool random_order;
	bool sync;
};

enum pass_kind {
	PASS_WRITE,
	PASS_READ,   /* checks the stamp of each page */
	PASS_VERIFY, /* checks every byte */
};

struct pass {
	enum pass_kind kind;
	int owner;    /* the rank whose blocks this one moves */
	uint64_t key; /* of the pattern */
};

void pass_name_file(const struct workload *workload, int owner, char path[PATH_ROOM]);

/* Reads the first `length` bytes of the first file. */
int pass_read_start(const struct workload *workload, void *data, size_t length,
		    struct problem *problem);

/* Syncs if the workload does, and closes. An earlier `error`, and its problem, come first. */
int pass_close_file(const struct workload *workload, struct file *file, int error,
		    struct problem *problem);

/* Every rank makes each of these calls, and all get the same answer. */

int pass_run(const struct team *team, const struct workload *workload, const struct pass *pass,
	     double *seconds, struct problem *problem);

/* Finds the key that the files were written with. */
int pass_learn_key(const struct team *team, const struct workload *workload, uint64_t *key,
		   struct problem *problem);

int pass_discard_files(const struct team *team, const struct workload *workload,
		       struct problem *problem);

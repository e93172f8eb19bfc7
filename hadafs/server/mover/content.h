/*
 * Copying and checking what is in a plain file. A digest is the sum, over the 4 KiB blocks that are
 * not all zero, of a hash of each and its offset. So holes don't matter, and parts add up.
 */
#pragma once

#include "hadafs/server/mover/errands.h"
#include "hadafs/server/mover/subjects.h"

int source_open(struct side *side, const struct subject *source, const char *path,
		struct opened *file);

int content_digest(struct errand *errand, struct opened *file, uint64_t size, uint64_t *digest);

/*
 * Copies into an empty file, leaves holes for zeros, and reads the copy back. The members that
 * have a striped file's pieces each do their own. `whole` has the two files and the size.
 */
int content_copy(struct errand *errand, struct opened *from, struct opened *to, struct job whole,
		 uint64_t *digest);

/* Does a JOB_PART, and syncs it. */
int content_copy_part(struct errand *errand, struct sides *sides, const struct job *job,
		      uint64_t *digest);

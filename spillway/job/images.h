/* A job's ROFS images. */
#pragma once

#include "spillway/job/plan.h"

/* Gives each a version that `user` may read. Root will mount it, so this is the only check. */
int images_pin(const struct config *config, const struct credential *user, struct plan *plan,
	       struct problem *problem);

/* Where a node has a link to each of the job's images. */
struct path job_images_directory(const struct config *config, const char *id);

/* Mounts them on this node. After a failure it goes on with the rest. */
int images_attach(const struct config *config, const char *id, const struct plan *plan,
		  struct problem *problem);

/*
 * Unmounts those that no other job has. One that is busy is left to the next of these calls,
 * for which `id` may be NULL.
 */
int images_detach(const struct config *config, const char *id, struct problem *problem);

/* Calls `visit` for each job that is attached here, with its age. Returns the last failure. */
typedef int attached_visitor(void *context, const char *id, uint64_t seconds);
int images_visit_jobs(const struct config *config, attached_visitor *visit, void *context);

/* Warns of what images_attach() could not do for the job that this process is in. */
void images_warn_of_trouble(void);

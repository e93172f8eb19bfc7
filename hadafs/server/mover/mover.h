/*
 * The mover copies files between HADAFS and the global file system. The member that a user asks
 * leads the task: it walks the source, and hands batches of files to the members that have, or are
 * to have, their content. docs/staging.md tells how.
 */
#pragma once

#include "core/credential.h"
#include "hadafs/server/hadafs.h"

struct bridge;
struct mover;
struct task;

/* Loads the tasks, before the mesh is served. */
int mover_open(struct bridge *bridge, const struct hadafs_settings *settings,
	       struct problem *problem);

/* Goes on with the tasks that had not ended. */
void mover_resume(struct mover *mover);

/* Waits for its threads, which end once the group is stopping. */
void mover_stop(struct mover *mover);

/* Comes after the mesh has stopped. */
void mover_close(struct mover *mover);

/* ORDER_STAGE, from hadash. */
int mover_serve(struct task *task, struct wire given, struct wire *answer);

/* MOVE, from a member. Like all of the mesh, it asks nobody. */
int mover_answer(struct mover *mover, struct call *call);

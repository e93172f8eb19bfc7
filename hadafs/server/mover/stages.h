/* A stage is a task that this member leads. The mover's mutex is for all that can change in it. */
#pragma once

#include "hadafs/server/mover/internal.h"

struct stage {
	struct mover *mover;
	struct credential user;
	struct buffer encoded; /* `staging` points into it */
	struct staging staging;
	uint64_t group;	 /* the id of the one that it was started in */
	uint64_t key;	 /* the same for tasks in which one user copies the same paths */
	uint64_t began;	 /* nanoseconds since the epoch */
	bool is_resumed; /* after a restart */

	struct tally tally;
	struct buffer notes;
	uint64_t notes_start;	/* the position of the first */
	_Atomic uint64_t heard; /* from its command */
	atomic_bool is_cancelled;
	atomic_bool is_awaited; /* since a drain's last look */
	struct stage *prev, *next;
};

static inline bool stage_has(const struct stage *stage, uint32_t flags)
{
	return stage->staging.flags & flags;
}

/* Gives NULL if `staging` is none. The caller puts it on the list. */
struct stage *stage_create(struct mover *mover, uint64_t id, const struct credential *user,
			   struct wire staging);
void stage_free(struct stage *stage);

bool stage_must_end(struct stage *stage);

int stages_start(struct mover *mover, uint64_t id, const struct credential *user,
		 struct wire staging);

/* Serves the other verbs of hadash, and MOVE_ROLL_CALL. */
int stages_answer(struct mover *mover, const struct request *request, struct wire *answer);

/* lead.c: the stage's thread. */
void *stage_lead(void *argument);

/* journal.c: detached tasks have a file in the store. */
int journal_write(struct stage *stage, struct tally *tally);
void journal_remove(const struct stage *stage);
int journal_load(struct mover *mover);

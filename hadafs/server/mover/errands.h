/*
 * An errand is a batch at work, on a thread of its own. Whoever offered it polls it, which also
 * paces it, and one that nobody polls ends. So no thread of the mesh ever waits for a copy.
 */
#pragma once

#include "hadafs/server/mover/batch.h"
#include "hadafs/server/mover/internal.h"

struct errand {
	struct mover *mover;
	struct batch_head head;
	struct wire jobs;
	struct buffer results;

	uint64_t id;
	struct buffer batch;
	_Atomic uint64_t moved, heard;
	uint64_t reported, granted; /* bytes, as `moved` */
	atomic_bool is_recalled;
	bool is_done;
	struct errand *prev, *next;
};

/* Counts copied bytes, and waits if that is too many. Gives -ECANCELED if the work is to end. */
int errand_advance(struct errand *errand, uint64_t bytes);

/* Serves MOVE_OFFER, MOVE_POLL, MOVE_RECALL, MOVE_EVICT and MOVE_IS_AT_WORK. */
int errands_answer(struct mover *mover, const struct request *request, struct wire *answer);
void errands_free(struct mover *mover);

/* work.c: fills the results. */
void errand_work(struct errand *errand);

/* An errand, as its giver knows it. */
struct commission {
	unsigned member;
	uint64_t id;
	uint64_t moved;
	bool is_done;
	int error; /* then it is done too */
	struct buffer answer;
	struct wire results;
};

void commission_offer(struct mover *mover, struct commission *commission, unsigned member,
		      const struct buffer *batch);

/* Waits a moment, and returns the bytes that were copied since the last call. */
uint64_t commission_poll(struct mover *mover, struct commission *commission, bool recalls);

/* The next job's. */
struct result commission_result(struct commission *commission);

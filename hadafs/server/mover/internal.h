/* What the parts of the mover share. */
#pragma once

#include <errno.h>
#include <sys/stat.h>

#include "hadafs/server/memory.h"
#include "hadafs/server/mesh/group.h"
#include "hadafs/server/mover/mover.h"
#include "hadafs/staging.h"

/* Causes that no errno has. */
enum {
	ESOURCE_CHANGED = 1001,
	ECOPY_DIFFERS,
	ESOURCE_OPEN,
	ELEADS_OUT,
	ENO_GLOBAL,
	ESERVER_LOST,
	ELINK_FAILED,
	ESAME_FILE,
	ENAME_SHARED,
};

const char *cause_of(int error);

/* In `floor`, for the administrator. */
#define ANY_USER (UINT64_C(1) << 32)

/* The flags of MOVE. The verbs of hadash are among them, with the asking user in `floor`. */
enum move_verb {
	MOVE_OFFER = 16,
	MOVE_POLL,
	MOVE_RECALL,
	MOVE_FACTS,
	MOVE_ROLL_CALL,
	MOVE_EVICT,
	MOVE_IS_AT_WORK,
};

struct mover {
	struct bridge *bridge;
	struct group *group;
	const struct hadafs_settings *settings;
	struct credential self;
	uint64_t boot;

	/* For all that follows, and for what tasks and errands say of themselves. */
	pthread_mutex_t mutex;
	pthread_cond_t changed;
	unsigned threads;
	unsigned lingering; /* requests */
	struct errand *errands;
	struct stage *stages;
};

/* The caller holds the mutex, and the thread calls mover_thread_ends() last. */
int mover_thread_start(struct mover *mover, void *(*run)(void *), void *argument);
void mover_thread_ends(struct mover *mover);

/* Waits for a change, with the mutex held. Says whether the time has not come yet. */
bool mover_wait(struct mover *mover, uint64_t until);

/* The same for a request, which goes on at once if too many of the server's threads wait. */
bool mover_linger(struct mover *mover, uint64_t until);
#define LINGER_TIME (200 * NS_PER_MS)

/* A thread has the user's identity only while it is at the global file system. */
int become_server(struct mover *mover);

/* Asks a member, and does not wait for one that is away: that gives -ESERVER_LOST. */
int mover_ask(struct mover *mover, unsigned member, struct request request, struct buffer *answer);

/* What a member says of itself, when asked about the tasks with one key. */
struct presence {
	uint64_t boot;
	uint64_t changes; /* to its tables */
	uint64_t first;	  /* when the oldest such task that it leads began, or 0 */
};

/* The group's, with sums for `boot` and `changes`. */
struct roll {
	struct presence all;
	unsigned absent, first_absent;
};

/* `began` is the asking task's. An older one whose command has gone is cancelled. */
struct roll roll_call(struct mover *mover, uint64_t key, uint64_t began);

/* Asks all members, and gives the first error. */
int mover_ask_all(struct mover *mover, struct request request);

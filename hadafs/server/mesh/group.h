/*
 * A member's view of its group, and how it asks the others. It asks itself the same way, by a plain
 * call. The threads that answer never ask anyone, so the mesh can't deadlock.
 */
#pragma once

#include "hadafs/server/store/holds.h"
#include "lwfs/client/client.h"

/* The flags of ASK. `offset` is the number that it is about. docs/hadafs.md has the answers. */
enum question {
	ASK_NAME = 1,
	ASK_SUMMARY,
	ASK_SHARE,
	ASK_LISTING,
	ASK_PIECE,
	ASK_SPACE,
	ASK_KNOWN,
	ASK_PREPARE,
	ASK_COMMIT,
	ASK_SETTLE,
	ASK_ABORT,
	ASK_OUTCOME,
	ASK_SYNC,
	ASK_FORGET,
	ASK_REMOVE_PIECES,
	ASK_STANDING,
	ASK_PROPOSE,
	ASK_RECORD,
	ASK_STRIPES,
	ASK_DATE_PIECE,
	ASK_MOVES,
	ASK_BRANCHES,
	ASK_LEAVES,
	ASK_QUOTA,
	ASK_ROLL,
	ASK_LIMIT
};

/* Enough for any answer but a listing. */
#define ANSWER_SIZE 512

static inline struct request question(enum question what, uint64_t number)
{
	return (struct request){
		.op = OP_ASK, .flags = what, .name = "", .offset = number, .length = ANSWER_SIZE};
}

/* Any other server of the config, in this group or not. */
struct member {
	struct group *group;
	char export[16]; /* so that a wrong list of servers is refused */
	struct client_settings settings;
	struct client client;
	_Atomic uint64_t away_until;
	atomic_int last_outcome; /* of connecting */
	atomic_bool has_our_opens;
	_Atomic uint64_t incarnation;	   /* of the first channel */
	atomic_uint sessions;		   /* so far; after a new one it may have restarted */
	struct unclosed *_Atomic unclosed; /* tokens whose CLOSE it may have missed */
	uint64_t next_knock;		   /* while it is away, to keep our session there */
	uint64_t roll, roll_round;	   /* its last roll call, under `changing`; see roll.h */
};

struct group {
	const struct hadafs_settings *settings;
	unsigned self;
	atomic_uint count;	  /* of the config's servers; the map says which are members */
	pthread_mutex_t changing; /* for the count and the map */
	uint64_t patience;
	struct key key; /* of the mesh: no client can get a ticket under it */
	struct member *members;
	atomic_bool stopping;
	_Atomic uint64_t roll_calls, announced;

	struct store store;
	struct backend answers;
	struct directories *directories;
	struct transactions *transactions;
	struct upkeep *_Atomic upkeep;
	struct progress *progress;
	struct mover *mover;
};

void group_join(struct group *group, const struct hadafs_settings *settings);
void group_leave(struct group *group);

/* Whether the config has such a server. It is read again if need be. */
bool group_knows(struct group *group, unsigned server);

/* It stays valid, though a later one may take its place at any time. */
static inline const struct map *group_map(const struct group *group)
{
	return group->store.map;
}

/* Lists the members that new content may go to, and returns how many. It can change at any time. */
size_t group_list_open(const struct group *group, uint16_t members[GROUP_MEMBERS_MAX]);

/* The member that the name belongs to. While names move, it may not be there yet. */
unsigned keeper_of(const struct group *group, struct name name);

/* Waits for `patience`, or until the server stops. */
struct patience {
	struct waiter waiter;
	struct group *group;
	uint64_t pause;
};

struct patience patience_of(struct group *group);

/* While this is set, the thread has no patience if any member is away. */
void patience_forgo(bool forgoes);

/*
 * The same for the rest of the thread's life. But a member that has just started still counts as
 * away for a moment, so the thread waits that long, once.
 */
void patience_forgo_once_sure(void);

/* Sleeps a little longer each time. Gives -EIO when it has run out. */
int patience_pause(struct patience *patience);

/*
 * With patience, these wait for a member that is away or busy, and give -EIO in the end. With none,
 * they soon give -ENOTCONN or -EBUSY. -EREMCHG says that the group has changed: the request's
 * `epoch` is not the tag of the member's map, or the member has left.
 */
int member_call(struct group *group, unsigned member, const struct request *request,
		struct reply *reply, struct patience *patience);

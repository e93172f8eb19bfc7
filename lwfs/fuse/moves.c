#include "lwfs/fuse/moves.h"

#include <errno.h>
#include <semaphore.h>
#include <utlist.h>

#include "lwfs/client/moving.h"
#include "lwfs/fuse/board.h"
#include "lwfs/fuse/grants.h"
#include "lwfs/fuse/loop.h"
#include "lwfs/fuse/routing.h"
#include "lwfs/fuse/stages.h"
#include "lwfs/upkeep.h"

#define PASS_PAUSE (50 * NS_PER_MS)
#define RETRY_PAUSE (500 * NS_PER_MS)

/*
 * A file that is busy, or whose job is throttled, must not hold up the others. Each gets
 * a glance first, and only then are those waited for that were not ready.
 */
#define GLANCE_PATIENCE (10 * NS_PER_MS)
#define FILE_PATIENCE (500 * NS_PER_MS)

struct moves {
	atomic_uint reasons;
	sem_t wanted;
};

void moves_review(struct mount *mount, enum moves_reason reason)
{
	if (!atomic_fetch_or(&mount->moves->reasons, reason))
		sem_post(&mount->moves->wanted);
}

static unsigned server_of(const struct mount *mount, const struct open *open)
{
	return site_server(&mount->board->servers, open->site);
}

static const struct open *find_locker(const struct node *node)
{
	for (const struct open *open = node->opens; open; open = open->next)
		if (open->lock_count && !open->lost_lock)
			return open;
	return NULL;
}

static bool is_misplaced(const struct mount *mount, const struct open *open, unsigned server)
{
	return server != NO_SERVER && server != server_of(mount, open) && !open->is_stale;
}

void moves_admit(struct mount *mount, struct open *open)
{
	if (open->node->opens == open)
		open->node->site = open->site;
	if (is_misplaced(mount, open, routing_pick(mount, open->node->opens->user)))
		moves_review(mount, MOVES_REGROUP);
}

/* The node is settled, and LIBIO has no grant. */
static int move_one(struct caller *caller, struct open *open, unsigned server)
{
	char path[PATH_MAX];
	int error = wait_for_mutex(&open->reopening, &caller->waiter);

	if (error)
		return error;

	struct move move = {
		.reopen = open_again(caller->mount, open, path),
		.token = open->token,
		.site = open->site,
		.unsynced = &open->unsynced,
	};

	error = move_open(&open->user->client, &move, server, &caller->waiter);
	if (!error) {
		open->late_error = open->late_error ?: move.late_error;
		open_take_token(open, move.token, move.site);
		board_end_epoch(caller->mount, open->slot);
	}
	pthread_mutex_unlock(&open->reopening);
	return error;
}

/* Whether it can be moved at once, and does not have to be opened again. */
static bool can_move(const struct mount *mount, const struct open *open, unsigned server)
{
	return routing_reaches(mount, open->site) &&
	       mount->board->servers.views[server].state != SERVER_SILENT;
}

/* Returns whether all its opens are now where they belong. `hurried` is only for settling. */
static bool regroup(struct caller *hurried, struct caller *caller, struct node *node)
{
	struct mount *mount = caller->mount;
	unsigned server = routing_pick(mount, node->opens->user);
	struct open *open;

	DL_FOREACH(node->opens, open) {
		if (!is_misplaced(mount, open, server))
			continue;
		if (find_locker(node) || !can_move(mount, open, server) ||
		    grants_exclude(hurried, node) || move_one(caller, open, server))
			return false;
	}
	return true;
}

void moves_prepare_lock(struct caller *caller, struct open *open)
{
	struct mount *mount = caller->mount;
	const struct open *locker = find_locker(open->node);

	if (!locker) {
		regroup(caller, caller, open->node);
		return;
	}

	unsigned server = server_of(mount, locker);

	if (!open->lock_count && is_misplaced(mount, open, server) &&
	    can_move(mount, open, server) && grants_exclude(caller, open->node) == 0)
		move_one(caller, open, server);
}

/* Returns whether it has seen to all. It may let the mutex go. */
static bool check_tokens(struct caller *caller, struct node *node)
{
	const struct servers *servers = &caller->mount->board->servers;
	bool has_lost_lock = false;
	struct open *open;

	DL_FOREACH(node->opens, open) {
		uint64_t token = open->token;

		if (open->is_stale)
			continue;
		if (servers->views[server_of(caller->mount, open)].state == SERVER_SILENT)
			return false;

		struct request test = {.op = OP_FSTAT, .flags = FSTAT_UPKEEP};
		int error = open_call(caller, open, &test, &(struct reply){0});

		if ((error && error != -ESTALE) ||
		    (token != open->token && stage_settle_open(caller, open)))
			return false;
		has_lost_lock |= open->lost_lock;
	}
	grants_review(caller->mount, node);

	/* The page cache would go on answering reads. */
	if (has_lost_lock && node->type == S_IFREG)
		cache_forget(caller->mount, node);
	return true;
}

/* Returns the reasons that remain. */
static unsigned review_node(struct caller *hurried, struct node *node, unsigned reasons)
{
	struct caller patient = caller_until_parting(hurried->mount);

	if (caller_lock(hurried, node))
		return reasons;
	if ((reasons & MOVES_CHECK_TOKENS) && check_tokens(&patient, node))
		reasons &= ~(unsigned)MOVES_CHECK_TOKENS;
	if (!node->opens || regroup(hurried, &patient, node))
		reasons &= ~(unsigned)MOVES_REGROUP;
	node_unlock(node);
	return reasons;
}

static unsigned review_all(struct mount *mount, unsigned reasons)
{
	AUTO_FREE struct node **nodes = nodes_list_open(mount);
	unsigned left = nodes ? 0 : reasons;
	size_t busy = 0;

	reasons |= MOVES_REGROUP;
	for (size_t i = 0; nodes && nodes[i]; i++) {
		struct caller hurried = caller_within(mount, GLANCE_PATIENCE);
		unsigned remaining = review_node(&hurried, nodes[i], reasons);

		if (remaining && clock_now() >= hurried.waiter.deadline) {
			nodes[busy++] = nodes[i];
			continue;
		}
		left |= remaining;
		node_put(mount, nodes[i], 1);
	}
	for (size_t i = 0; i < busy; i++) {
		struct caller hurried = caller_within(mount, FILE_PATIENCE);

		/* News may concern the files that are not busy. */
		left |= mount->moves->reasons ? reasons : review_node(&hurried, nodes[i], reasons);
		node_put(mount, nodes[i], 1);
	}
	return left;
}

static void *keep_in_place(void *argument)
{
	struct mount *mount = argument;
	struct moves *moves = mount->moves;

	for (unsigned left = 0; !mount->is_ending;) {
		struct timespec retry = clock_timespec(clock_now() + RETRY_PAUSE);

		if (left)
			sem_clockwait(&moves->wanted, CLOCK_MONOTONIC, &retry);
		else
			sem_wait(&moves->wanted);
		left = review_all(mount, left | atomic_exchange(&moves->reasons, 0));
		clock_sleep(PASS_PAUSE);
	}
	return NULL;
}

int moves_start(struct mount *mount)
{
	mount->moves = calloc(1, sizeof(*mount->moves));
	if (!mount->moves)
		return -ENOMEM;
	sem_init(&mount->moves->wanted, 0, 0);
	return thread_start(keep_in_place, mount);
}

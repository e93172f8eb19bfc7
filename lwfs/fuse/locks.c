/*
 * flock and fcntl locks. The server only ever tries a lock, so a waiter asks again and again, on a
 * thread of its own. The mount lists what it holds, to know what a close must drop and what a
 * restart has lost.
 */
#include "lwfs/fuse/locks.h"

#include <errno.h>
#include <sys/file.h>
#include <utlist.h>

#include "lwfs/client/locking.h"
#include "lwfs/fuse/grants.h"
#include "lwfs/fuse/moves.h"
#include "lwfs/fuse/operations.h"
#include "lwfs/fuse/stages.h"

#define FIRST_PAUSE (200 * NS_PER_US)
#define LONGEST_PAUSE (50 * NS_PER_MS)

/*
 * flock and open-file-description locks end only when the kernel releases their open, a little
 * after close has returned. So a refusal counts only once it has lasted this long.
 */
#define RELEASE_LAG (100 * NS_PER_MS)
#define USUAL_LAG (3 * NS_PER_MS)

struct hold {
	struct lock lock; /* an flock's owner is 0 */
	pid_t pid;
	struct open *open;
	bool may_be_closed;
	struct hold *next;
};

static void wake_waiters(struct mount *mount)
{
	LOCKED(&mount->unlocking);
	pthread_cond_broadcast(&mount->unlocked);
}

static void add_hold(struct hold *hold)
{
	hold->open->lock_count++;
	LL_PREPEND(hold->open->node->holds, hold);
}

static void remove_hold(struct hold *hold)
{
	if (--hold->open->lock_count == 0)
		hold->open->lost_lock = false;
	LL_DELETE(hold->open->node->holds, hold);
	free(hold);
}

static bool overlap(const struct lock *a, const struct lock *b)
{
	return a->first <= b->last && b->first <= a->last;
}

static bool same_owner(const struct hold *a, const struct hold *b)
{
	return a->lock.owner == b->lock.owner && (a->lock.owner || a->open == b->open);
}

static struct hold *copy_hold(const struct hold *hold)
{
	struct hold *copy = malloc(sizeof(*copy));

	return copy ? memcpy(copy, hold, sizeof(*copy)) : NULL;
}

/* Takes the range of `change` out of `hold`. With no memory, it keeps too much. */
static void carve(struct hold *hold, const struct lock *change)
{
	bool keeps_start = hold->lock.first < change->first;
	bool keeps_end = hold->lock.last > change->last;
	struct hold *end = keeps_start && keeps_end ? copy_hold(hold) : hold;

	if (!keeps_start && !keeps_end) {
		remove_hold(hold);
		return;
	}
	if (!end)
		return;
	if (keeps_end)
		end->lock.first = change->last + 1;
	if (keeps_start)
		hold->lock.last = change->first - 1;
	if (end != hold)
		add_hold(end);
}

/* Takes over `change`. */
static void record(struct hold *change)
{
	for (struct hold *hold = change->open->node->holds, *next; hold; hold = next) {
		next = hold->next;
		if (same_owner(hold, change) && overlap(&hold->lock, &change->lock))
			carve(hold, &change->lock);
	}
	if (change->lock.type == LOCK_TYPE_NONE)
		free(change);
	else
		add_hold(change);
}

static const struct hold *find_rival(const struct hold *wanted)
{
	for (const struct hold *hold = wanted->open->node->holds; hold; hold = hold->next)
		if (!same_owner(hold, wanted) && !hold->lock.owner == !wanted->lock.owner &&
		    overlap(&hold->lock, &wanted->lock))
			return hold;
	return NULL;
}

static bool holds_any(const struct hold *owner)
{
	for (const struct hold *hold = owner->open->node->holds; hold; hold = hold->next)
		if (same_owner(hold, owner))
			return true;
	return false;
}

/* Whoever gets the lock next must see what was written under it. */
static int publish(struct caller *caller, struct node *node)
{
	if (cache_may_be_dirty(node))
		cache_purge(caller->mount, node);

	int error = stage_settle_pending(caller, node);

	for (struct open *open = node->opens; open && !error; open = open->next)
		error = open_flush(caller, open);
	return error;
}

/* The caller holds the node's mutex. */
static int try_lock(struct caller *caller, const struct hold *wanted)
{
	struct open *open = wanted->open;
	bool had_some = holds_any(wanted);
	bool unlocks = wanted->lock.type == LOCK_TYPE_NONE;
	struct request request = {.op = wanted->lock.owner ? OP_LOCK : OP_FLOCK,
				  .lock = wanted->lock};
	struct reply reply = {0};

	if (unlocks && !had_some)
		return 0;
	moves_prepare_lock(caller, open);

	struct hold *change = copy_hold(wanted);
	int error = !change ? -ENOLCK : had_some ? publish(caller, open->node) : 0;

	error = error ?: open_call(caller, open, &request, &reply);
	if (unlocks && error == -ESTALE)
		error = 0;

	/* An interrupted request may yet run. A refused flock has given up the one it had. */
	if (error == -EAGAIN && request.op == OP_FLOCK)
		change->lock.type = LOCK_TYPE_NONE;
	if (!error || (error == -EINTR && !unlocks) || (error == -EAGAIN && request.op == OP_FLOCK))
		record(change);
	else
		free(change);
	if (!error && !unlocks)
		cache_forget(caller->mount, open->node);
	if (had_some)
		wake_waiters(caller->mount);
	return error;
}

static void pause_for_unlock(struct mount *mount, uint64_t ns)
{
	struct timespec until = clock_timespec(clock_now() + ns);

	LOCKED(&mount->unlocking);
	pthread_cond_clockwait(&mount->unlocked, &mount->unlocking, CLOCK_MONOTONIC, &until);
}

/* For how long a refusal may be due to a lock whose descriptor is already closed. */
static uint64_t lag_of_refusal(const struct hold *wanted)
{
	const struct hold *rival = find_rival(wanted);

	if (rival)
		return rival->may_be_closed ? RELEASE_LAG : USUAL_LAG;
	return wanted->lock.owner ? USUAL_LAG : RELEASE_LAG;
}

static int take_lock(struct caller *caller, const struct hold *wanted, bool may_wait)
{
	struct node *node = wanted->open->node;
	uint64_t start = clock_now();

	for (uint64_t pause = FIRST_PAUSE;; pause = min(2 * pause, LONGEST_PAUSE)) {
		uint64_t tried_at = clock_now();
		int error = caller_lock(caller, node);

		if (error)
			return error;
		error = try_lock(caller, wanted);

		uint64_t lag = lag_of_refusal(wanted);

		node_unlock(node);
		if (error != -EAGAIN || (!may_wait && tried_at - start >= lag))
			return error;
		pause_for_unlock(caller->mount, pause);
		if (may_wait && fuse_req_interrupted(caller->request))
			return -EINTR;
	}
}

int locks_drop_owner(struct caller *caller, struct open *open, uint64_t owner)
{
	const struct hold everything = {.lock = {.owner = owner, .last = LOCK_END}, .open = open};

	for (struct hold *hold = open->node->holds; hold; hold = hold->next)
		hold->may_be_closed |= hold->open == open;
	return try_lock(caller, &everything);
}

void locks_forget(struct mount *mount, struct open *open)
{
	if (!open->lock_count)
		return;
	for (struct hold *hold = open->node->holds, *next; hold; hold = next) {
		next = hold->next;
		if (hold->open == open)
			remove_hold(hold);
	}
	wake_waiters(mount);
}

/* The kernel has checked the range, and counts it from the start of the file. */
static struct hold hold_of(const struct fuse_file_info *info, const struct flock *range)
{
	struct hold hold = {
		.lock.owner = info->lock_owner, .pid = range->l_pid, .open = open_of(info)};

	lock_from_range(range, range->l_start, &hold.lock);
	return hold;
}

void on_setlk(fuse_req_t fuse, UNUSED fuse_ino_t number, struct fuse_file_info *info,
	      struct flock *range, int may_wait)
{
	CALLER(caller, fuse);
	struct hold wanted = hold_of(info, range);

	fuse_reply_err(fuse, -take_lock(&caller, &wanted, may_wait));
}

void on_flock(fuse_req_t fuse, UNUSED fuse_ino_t number, struct fuse_file_info *info, int operation)
{
	CALLER(caller, fuse);
	struct hold wanted = {.lock.last = LOCK_END, .open = open_of(info)};

	if (!(operation & LOCK_UN))
		wanted.lock.type = operation & LOCK_EX ? LOCK_TYPE_EXCLUSIVE : LOCK_TYPE_SHARED;
	fuse_reply_err(fuse, -take_lock(&caller, &wanted, !(operation & LOCK_NB)));
}

/* A holder on another node has no pid here, and shows as 0. */
void on_getlk(fuse_req_t fuse, UNUSED fuse_ino_t number, struct fuse_file_info *info,
	      struct flock *range)
{
	CALLER(caller, fuse);
	struct hold asked = hold_of(info, range);
	struct request request = {.op = OP_TEST_LOCK, .lock = asked.lock};
	struct reply reply = {0};
	int error = open_call(&caller, asked.open, &request, &reply);

	error = error ?: caller_lock(&caller, asked.open->node);
	if (error) {
		fuse_reply_err(fuse, -error);
		return;
	}
	asked.lock.first = reply.lock.first;
	asked.lock.last = reply.lock.last;

	const struct hold *rival = find_rival(&asked);
	struct flock found = {0};

	lock_to_range(&reply.lock, &found);
	found.l_pid = rival ? rival->pid : 0;
	node_unlock(asked.open->node);
	fuse_reply_lock(fuse, &found);
}

/* flock and byte-range locks on a volume. */
#include <sys/file.h>

#include "core/random.h"
#include "libio/unmounted/moves.h"
#include "lwfs/client/locking.h"

struct locking {
	struct shadow *shadow;
	int command; /* of fcntl; 0 for flock */
	struct flock *range;
	bool may_wait;
	int (*attempt)(struct locking *locking);
	struct request request;
	struct reply reply;
};

static void span_apply(struct span *span, const struct lock *lock)
{
	if (lock->type != LOCK_TYPE_NONE) {
		span->first = span->end ? min((uint64_t)span->first, lock->first) : lock->first;
		span->end = max((uint64_t)span->end, lock->last + 1);
	} else if (lock->first <= span->first && lock->last + 1 >= span->end) {
		span->end = 0;
	}
}

/* For the locks that belong to the open. */
static int ask_for_open(struct locking *locking)
{
	struct request *request = &locking->request;
	struct record *record = locking->shadow->record;
	bool unlocks = request->lock.type == LOCK_TYPE_NONE;

	request->lock.owner = record->lock_owner;

	int error = shadow_ask_shared(locking->shadow, request, &locking->reply);

	if (error == -ESTALE && unlocks)
		error = 0;
	if (request->op == OP_LOCK && !error)
		span_apply(&record->span, &request->lock);

	/* A refused flock has given up the one it had. */
	if (request->op == OP_FLOCK && (!error || error == -EAGAIN))
		record->has_flock = !error && !unlocks;
	if (!record_has_locks(record))
		record->lost_lock = false;
	else if (!atomic_exchange(&record->was_locked, true))
		shadow_keep(locking->shadow, true);
	return error;
}

struct gathering {
	const struct shadow *shadow;
	uint64_t site;
};

static ssize_t find_claim(struct shadow *other, void *context)
{
	struct gathering *gathering = context;

	if (other->view->claimed.span.end && shadows_have_one_file(other, gathering->shadow))
		gathering->site = other->view->claimed.site;
	return 0;
}

/* At two servers, a process's own locks on a file would bar each other. */
static int open_for_locks(struct shadow *shadow)
{
	struct claimed *claimed = &shadow->view->claimed;
	struct gathering gathering = {.shadow = shadow};
	struct reply opened = {0};

	if (shadow->view == &shadow->passing)
		return -ENOLCK;
	shadows_visit_file(shadow->visit, shadow->record->id.ino, find_claim, &gathering);

	int error = shadow_open_again(shadow, gathering.site ?: shadow->record->site, &opened);

	if (error)
		return error == -ESTALE ? -ENOLCK : error;
	if (token_replace(&claimed->token, &claimed->site, 0, &opened))
		shadow_keep(shadow, true);
	else
		visit_close(shadow->visit, shadow->volume, opened.token, opened.site, false);
	return 0;
}

/* For the locks that belong to the process. */
static int ask_for_process(struct locking *locking)
{
	struct request *request = &locking->request;
	struct shadow *shadow = locking->shadow;
	struct claimed *claimed = &shadow->view->claimed;
	bool takes = request->op == OP_LOCK && request->lock.type != LOCK_TYPE_NONE;
	int error;

	if (!process_lock_owner)
		atomic_compare_exchange_strong(&process_lock_owner, &(uint64_t){0}, random_id());
	request->lock.owner = process_lock_owner;
	if (!takes) {
		error = shadow_ask(shadow, request, &locking->reply);
	} else {
		do {
			error = claimed->token ? 0 : open_for_locks(shadow);
			request->token = claimed->token;
			request->site = claimed->site;
			error = error ?: visit_ask(shadow->visit, shadow->volume, request, NULL);
			if (error == -ENOTOKEN && claimed->span.end)
				return -EIO;
			if (error == -ENOTOKEN)
				atomic_compare_exchange_strong(&claimed->token, &request->token, 0);
		} while (error == -ENOTOKEN);
	}
	if (!error && request->op == OP_LOCK)
		span_apply(&claimed->span, &request->lock);
	return error;
}

static int try_in_place(void *context)
{
	struct locking *locking = context;

	shadow_begin_locking(locking->shadow);

	int error = locking->attempt(locking);

	shadow_end_locking(locking->shadow);
	return error;
}

static int change(struct locking *locking)
{
	/* Whoever gets the lock next must see what was written under it. */
	int late_error = shadow_publish(locking->shadow);

	return lock_insist(locking->request.op, locking->may_wait, try_in_place, locking)
		       ?: late_error;
}

static ssize_t lock_whole(struct shadow *shadow, void *context)
{
	struct locking *locking = context;

	locking->shadow = shadow;
	locking->attempt = ask_for_open;
	return change(locking);
}

int unmounted_flock(int fd, int operation)
{
	struct locking locking = {.may_wait = !(operation & LOCK_NB)};

	if (lock_from_flock(operation, &locking.request))
		return unmounted_owns(fd) ? -EINVAL : TO_KERNEL;
	return (int)shadow_act(fd, false, lock_whole, &locking);
}

static int read_range(struct shadow *shadow, const struct flock *range, struct lock *lock)
{
	struct attr attr = {0};
	int error = 0;
	off_t start;

	if (!range)
		return -EFAULT;
	if (range->l_whence == SEEK_END)
		error = shadow_describe(shadow, &attr);
	else if (range->l_whence == SEEK_CUR)
		attr.size = shadow->record->offset;
	else if (range->l_whence != SEEK_SET)
		error = -EINVAL;
	if (error)
		return error;
	if (__builtin_add_overflow((off_t)attr.size, range->l_start, &start))
		return -EOVERFLOW;
	return start < 0 ? -EINVAL : lock_from_range(range, start, lock);
}

static ssize_t lock_range(struct shadow *shadow, void *context)
{
	struct locking *locking = context;
	int command = locking->command;
	bool is_own = command == F_OFD_GETLK || command == F_OFD_SETLK || command == F_OFD_SETLKW;
	int opened = shadow->record->flags & O_ACCMODE;
	struct lock *lock = &locking->request.lock;
	int error = read_range(shadow, locking->range, lock);

	locking->shadow = shadow;
	locking->attempt = is_own ? ask_for_open : ask_for_process;
	if (error)
		return error;
	if (locking->request.op == OP_TEST_LOCK) {
		error = lock->type == LOCK_TYPE_NONE ? -EINVAL : locking->attempt(locking);
		if (!error)
			lock_to_range(&locking->reply.lock, locking->range);
		return error;
	}
	if ((lock->type == LOCK_TYPE_SHARED && opened == O_WRONLY) ||
	    (lock->type == LOCK_TYPE_EXCLUSIVE && opened == O_RDONLY))
		return -EBADF;
	return change(locking);
}

int unmounted_lock(int fd, int command, struct flock *range)
{
	struct locking locking = {
		.command = command,
		.range = range,
		.may_wait = command == F_SETLKW || command == F_OFD_SETLKW,
		.request.op = command == F_GETLK || command == F_OFD_GETLK ? OP_TEST_LOCK : OP_LOCK,
	};

	return (int)shadow_act(fd, false, lock_range, &locking);
}

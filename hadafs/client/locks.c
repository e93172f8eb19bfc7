/*
 * flock and byte-range locks. The server only ever tries a lock, so a waiter asks again and again.
 * A file lists what it holds, to know whether a restart has lost anything.
 */
#include "core/random.h"
#include "hadafs/client/file.h"

#define FIRST_PAUSE (200 * NS_PER_US)
#define LONGEST_PAUSE (50 * NS_PER_MS)

/* A mount lets go of a lock a little after close has returned, so a refusal must last this long. */
#define FLOCK_LAG (100 * NS_PER_MS)
#define RANGE_LAG (3 * NS_PER_MS)

static void record(struct hadafs_file *file, const struct request *request, int error)
{
	if (request->op == OP_LOCK && !error)
		ranges_apply(&file->locked, &request->lock);

	/* A refused flock has given up the one it had. */
	if (request->op == OP_FLOCK && (!error || error == -EAGAIN))
		file->has_flock = !error && request->lock.type != LOCK_TYPE_NONE;
	if (!file_holds_locks(file))
		file->lost_lock = false;
}

static int ask_as_owner(struct hadafs_file *file, struct request *request, struct reply *reply)
{
	LOCKED(&file->reopening);
	request->lock.owner = file->lock_owner = file->lock_owner ?: random_id();

	int error = ranges_reserve(&file->locked) ?: file_call_locked(file, request, reply);

	if (error == -ESTALE && request->lock.type == LOCK_TYPE_NONE)
		error = 0;
	record(file, request, error);
	return error;
}

static int change_lock(struct hadafs_file *file, struct request *request, bool may_wait)
{
	uint64_t last_try = clock_now() + (request->op == OP_FLOCK ? FLOCK_LAG : RANGE_LAG);
	struct waiter waiter = {.heeds_signals = true};

	/* Whoever gets the lock next must see what was written under it. */
	file_publish(file);
	for (uint64_t pause = FIRST_PAUSE;; pause = min(2 * pause, LONGEST_PAUSE)) {
		bool is_last = !may_wait && clock_now() >= last_try;
		int error = ask_as_owner(file, request, &(struct reply){0});

		if (!error)
			lanes_note_change(file);
		if (error != -EAGAIN || is_last)
			return error;
		if (wait_for_time(pause, &waiter) || (may_wait && waiter.signalled))
			return -EINTR;
	}
}

int hadafs_flock(struct hadafs_file *file, int operation)
{
	struct request request = {.op = OP_FLOCK, .lock.last = LOCK_END};
	int kind = operation & ~LOCK_NB;

	if (kind != LOCK_SH && kind != LOCK_EX && kind != LOCK_UN)
		return outcome(-EINVAL);
	if (kind != LOCK_UN)
		request.lock.type = kind == LOCK_EX ? LOCK_TYPE_EXCLUSIVE : LOCK_TYPE_SHARED;
	return outcome(change_lock(file, &request, !(operation & LOCK_NB)));
}

/* By enum lock_type. */
static const short posix_types[] = {F_UNLCK, F_RDLCK, F_WRLCK};

static int read_range(struct hadafs_file *file, const struct flock *range, struct lock *lock)
{
	LOCKED(&file->position);
	int64_t start = file_locate(file, range->l_start, range->l_whence);

	if (start < 0)
		return (int)start;
	while (lock->type < ARRAY_SIZE(posix_types) && posix_types[lock->type] != range->l_type)
		lock->type++;
	if (lock->type == ARRAY_SIZE(posix_types) || range->l_len < -start)
		return -EINVAL;
	if (range->l_len > 0 && range->l_len - 1 > INT64_MAX - start)
		return -EOVERFLOW;
	lock->first = start + min(range->l_len, 0);
	lock->last = range->l_len ? (uint64_t)(start - 1 + max(range->l_len, 0)) : LOCK_END;
	return 0;
}

static int test_range(struct hadafs_file *file, struct flock *range)
{
	struct request request = {.op = OP_TEST_LOCK};
	struct reply reply = {0};
	const struct lock *found = &reply.lock;
	int error = range->l_type == F_UNLCK ? -EINVAL : read_range(file, range, &request.lock);

	lanes_settle(&file->fs->lanes, file);
	error = error ?: ask_as_owner(file, &request, &reply);
	if (error)
		return error;
	if (found->type != LOCK_TYPE_NONE)
		*range = (struct flock){
			.l_whence = SEEK_SET,
			.l_start = (off_t)found->first,
			.l_len = found->last == LOCK_END ? 0 : found->last - found->first + 1,
		};
	range->l_type = posix_types[found->type];
	return 0;
}

static int set_range(struct hadafs_file *file, const struct flock *range, bool may_wait)
{
	struct request request = {.op = OP_LOCK};

	if ((range->l_type == F_RDLCK && !(file->flags & OPEN_READ)) ||
	    (range->l_type == F_WRLCK && !(file->flags & OPEN_WRITE)))
		return -EBADF;
	return read_range(file, range, &request.lock) ?: change_lock(file, &request, may_wait);
}

int hadafs_lock(struct hadafs_file *file, int command, struct flock *range)
{
	switch (command) {
	case F_GETLK:
	case F_OFD_GETLK:
		return outcome(test_range(file, range));
	case F_SETLK:
	case F_OFD_SETLK:
		return outcome(set_range(file, range, false));
	case F_SETLKW:
	case F_OFD_SETLKW:
		return outcome(set_range(file, range, true));
	default:
		return outcome(-EINVAL);
	}
}

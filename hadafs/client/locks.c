/*
 * flock and byte-range locks. The server only ever tries a lock, so a waiter asks again and again.
 * A file lists what it holds, to know whether a restart has lost anything.
 */
#include "core/random.h"
#include "hadafs/client/file.h"
#include "lwfs/client/locking.h"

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

/* A Unix socket breaks only with its process, whose locks need not then last out the lease. */
static void tie_to_connection(struct hadafs_file *file)
{
	struct request request = {.op = OP_KEEP, .flags = KEEP_BRIEFLY};

	if (bridge_is_local(&file->fs->bridge, file->site))
		file_call_locked(file, &request, &(struct reply){0});
}

static int ask_as_owner(struct hadafs_file *file, struct request *request, struct reply *reply)
{
	LOCKED(&file->reopening);
	file_follow_locked(file);
	request->lock.owner = file->lock_owner = file->lock_owner ?: random_id();

	int error = ranges_reserve(&file->locked) ?: file_call_locked(file, request, reply);

	if (error == -ESTALE && request->lock.type == LOCK_TYPE_NONE)
		error = 0;
	record(file, request, error);
	if (file_holds_locks(file) && file->tied != file->token) {
		tie_to_connection(file);
		file->tied = file->token;
	}
	return error;
}

struct locking {
	struct hadafs_file *file;
	struct request *request;
};

static int try_lock(void *context)
{
	const struct locking *locking = context;

	return ask_as_owner(locking->file, locking->request, &(struct reply){0});
}

static int change_lock(struct hadafs_file *file, struct request *request, bool may_wait)
{
	/* Whoever gets the lock next must see what was written under it. */
	file_publish(file);

	int error = lock_insist(request->op, may_wait, try_lock, &(struct locking){file, request});

	if (!error)
		lanes_note_change(file);
	return error;
}

int hadafs_flock(struct hadafs_file *file, int operation)
{
	struct request request;
	int error = lock_from_flock(operation, &request);

	return outcome(error ?: change_lock(file, &request, !(operation & LOCK_NB)));
}

static int read_range(struct hadafs_file *file, const struct flock *range, struct lock *lock)
{
	LOCKED(&file->position);
	int64_t start = file_locate(file, range->l_start, range->l_whence);

	return start < 0 ? (int)start : lock_from_range(range, start, lock);
}

static int test_range(struct hadafs_file *file, struct flock *range)
{
	struct request request = {.op = OP_TEST_LOCK};
	struct reply reply = {0};
	int error = range->l_type == F_UNLCK ? -EINVAL : read_range(file, range, &request.lock);

	lanes_settle(&file->fs->lanes, file);
	error = error ?: ask_as_owner(file, &request, &reply);
	if (!error)
		lock_to_range(&reply.lock, range);
	return error;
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

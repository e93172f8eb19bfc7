#include "lwfs/client/locking.h"

#include <errno.h>
#include <sys/file.h>

#define FIRST_PAUSE (200 * NS_PER_US)
#define LONGEST_PAUSE (50 * NS_PER_MS)

/* A mount lets go of a lock a little after close has returned, so a refusal must last this long. */
#define FLOCK_LAG (100 * NS_PER_MS)
#define RANGE_LAG (3 * NS_PER_MS)

/* By enum lock_type. */
static const short posix_types[] = {F_UNLCK, F_RDLCK, F_WRLCK};

int lock_from_flock(int operation, struct request *request)
{
	int kind = operation & ~LOCK_NB;

	*request = (struct request){.op = OP_FLOCK, .lock.last = LOCK_END};
	if (kind != LOCK_SH && kind != LOCK_EX && kind != LOCK_UN)
		return -EINVAL;
	if (kind != LOCK_UN)
		request->lock.type = kind == LOCK_EX ? LOCK_TYPE_EXCLUSIVE : LOCK_TYPE_SHARED;
	return 0;
}

int lock_from_range(const struct flock *range, int64_t start, struct lock *lock)
{
	lock->type = 0;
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

void lock_to_range(const struct lock *found, struct flock *range)
{
	if (found->type != LOCK_TYPE_NONE)
		*range = (struct flock){
			.l_whence = SEEK_SET,
			.l_start = (off_t)found->first,
			.l_len = found->last == LOCK_END ? 0 : found->last - found->first + 1,
		};
	range->l_type = posix_types[found->type];
}

bool request_relies_on_locks(const struct request *request)
{
	if (request->op == OP_LOCK || request->op == OP_FLOCK)
		return request->lock.type != LOCK_TYPE_NONE;
	return request->op != OP_FSTAT && request->op != OP_TEST_LOCK && request->op != OP_FLUSH;
}

int lock_insist(enum op op, bool may_wait, int (*attempt)(void *context), void *context)
{
	uint64_t last_try = clock_now() + (op == OP_FLOCK ? FLOCK_LAG : RANGE_LAG);
	struct waiter waiter = {.heeds_signals = true, .heeds_alarm = true};

	for (uint64_t pause = FIRST_PAUSE;; pause = min(2 * pause, LONGEST_PAUSE)) {
		bool is_last = !may_wait && clock_now() >= last_try;
		int error = attempt(context);

		if (error != -EAGAIN || is_last)
			return error;
		if (wait_for_time(pause, &waiter) || (may_wait && waiter.signalled))
			return -EINTR;
	}
}

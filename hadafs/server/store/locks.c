#include "hadafs/server/store/locks.h"

#include <errno.h>
#include <utlist.h>

#define LOCKS_PER_FILE 65536

enum lock_class {
	CLASS_RANGE,
	CLASS_FLOCK,
	CLASS_APPEND,
};

struct held_lock {
	struct lock lock;
	enum lock_class class;
	const struct holder *holder; /* it ends with this */
	struct held_lock *prev, *next;
};

static bool same_owner(const struct held_lock *a, const struct held_lock *b)
{
	return a->class == CLASS_RANGE ? a->lock.owner == b->lock.owner : a->holder == b->holder;
}

static bool overlap(const struct held_lock *a, const struct held_lock *b)
{
	return a->class == b->class && a->lock.first <= b->lock.last &&
	       b->lock.first <= a->lock.last;
}

static const struct held_lock *find_rival(const struct hold *hold, const struct held_lock *wanted)
{
	uint32_t type = wanted->lock.type;

	for (const struct held_lock *held = hold->locks; type && held; held = held->next)
		if (overlap(held, wanted) && !same_owner(held, wanted) &&
		    (type == LOCK_TYPE_EXCLUSIVE || held->lock.type == LOCK_TYPE_EXCLUSIVE))
			return held;
	return NULL;
}

static void add(struct hold *hold, const struct held_lock *like, uint64_t first, uint64_t last)
{
	struct held_lock *held = must_realloc(NULL, sizeof(*held));

	*held = *like;
	held->lock.first = first;
	held->lock.last = last;
	DL_PREPEND(hold->locks, held);
}

static void drop(struct hold *hold, struct held_lock *held)
{
	DL_DELETE(hold->locks, held);
	free(held);
}

static bool joins(const struct held_lock *a, const struct held_lock *b)
{
	return a->class == b->class && a->holder == b->holder && a->lock.type == b->lock.type &&
	       a->lock.first <= b->lock.last + 1 && b->lock.first <= a->lock.last + 1;
}

/* Puts `change` in the place of what its owner had in its range. */
static void replace(struct hold *hold, struct held_lock change)
{
	const struct held_lock asked = change;
	struct held_lock *held, *next;

	DL_FOREACH_SAFE(hold->locks, held, next) {
		if (!same_owner(held, &asked) || !(joins(held, &asked) || overlap(held, &asked)))
			continue;
		if (joins(held, &asked)) {
			change.lock.first = min(change.lock.first, held->lock.first);
			change.lock.last = max(change.lock.last, held->lock.last);
		} else {
			if (held->lock.first < asked.lock.first)
				add(hold, held, held->lock.first, asked.lock.first - 1);
			if (held->lock.last > asked.lock.last)
				add(hold, held, asked.lock.last + 1, held->lock.last);
		}
		drop(hold, held);
	}
	if (change.lock.type != LOCK_TYPE_NONE)
		add(hold, &change, change.lock.first, change.lock.last);
}

int locks_serve(struct store *store, struct holder *holder, const struct request *request,
		struct reply *reply)
{
	struct held_lock wanted = {.lock = request->lock, .holder = holder};
	struct hold *hold = holder->hold;
	struct held_lock *each;
	size_t count;

	LOCKED(&store->mutex);
	int error = holder_check(store, holder);

	if (error)
		return error;
	if (request->op == OP_FLOCK) {
		wanted.class = wanted.lock.owner == APPEND_LOCK_OWNER ? CLASS_APPEND : CLASS_FLOCK;
		wanted.lock = (struct lock){.last = LOCK_END};
		replace(hold,
			wanted); /* as on Linux, a refused flock has given up the one it had */
		wanted.lock.type = request->lock.type;
	}

	const struct held_lock *rival = find_rival(hold, &wanted);

	if (request->op == OP_TEST_LOCK) {
		reply->lock = rival ? rival->lock : (struct lock){0};
		reply->lock.owner = 0;
		return 0;
	}
	if (rival)
		return -EAGAIN;
	DL_COUNT(hold->locks, each, count);
	if (wanted.lock.type != LOCK_TYPE_NONE && count >= LOCKS_PER_FILE)
		return -ENOLCK;
	replace(hold, wanted);
	return 0;
}

void locks_release(struct holder *holder)
{
	struct held_lock *held, *next;

	DL_FOREACH_SAFE(holder->hold->locks, held, next)
		if (held->holder == holder)
			drop(holder->hold, held);
}

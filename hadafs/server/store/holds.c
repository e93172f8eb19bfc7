#include "hadafs/server/store/holds.h"

#include <errno.h>
#include <utlist.h>

#include "core/random.h"
#include "hadafs/server/store/ledger.h"
#include "hadafs/server/store/locks.h"
#include "hadafs/server/store/steps.h"

#define FOLLOWING_TIME (3 * NS_PER_SECOND)

/* A mount opens its files again this soon after it has found a server. */
#define ANNOUNCING_TIME (2 * NS_PER_SECOND)

struct expected {
	struct hold *hold;
	uint64_t until;
	bool is_awaited; /* and not just on its way from another home */
	struct expected *prev, *next;
};

static struct hold *find(struct store *store, uint64_t file)
{
	struct hold *hold;

	HASH_FIND(hh, store->holds, &file, sizeof(file), hold);
	return hold;
}

static void free_if_unused(struct store *store, struct hold *hold)
{
	if (hold->holders || hold->is_unpublished)
		return;
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the table has this hold in it */
	HASH_DEL(store->holds, hold);
	free(hold);
}

static struct hold *take(struct store *store, uint64_t file, bool may_publish)
{
	struct hold *hold = find(store, file);

	if (!hold) {
		hold = must_realloc(NULL, sizeof(*hold));
		*hold = (struct hold){.file = file, .may_publish = may_publish};
		HASH_ADD(hh, store->holds, file, sizeof(hold->file), hold);
	}
	hold->holders++;
	return hold;
}

void holds_call_roll(struct store *store)
{
	store->roll = random_id() >> 1 | 1;
}

void holds_start(struct store *store, const struct hadafs_settings *settings)
{
	store->moving_time = 2 * (settings->failover * NS_PER_SECOND) + ANNOUNCING_TIME;
	store->lease_time = settings->lease * NS_PER_SECOND;
	if (store->is_new)
		return;
	store->unsure_until = clock_now() + ANNOUNCING_TIME;
	holds_call_roll(store);
}

int holder_open(struct store *store, uint64_t file, bool may_write, struct holder **holder)
{
	struct summary summary;

	LOCKED(&store->mutex);
	int error = ledger_check_home(store, file) ?: store_get_summary(store, file, &summary);

	if (error)
		return error;

	struct hold *hold = take(store, file, !(summary.flags & FILE_LIVE));

	hold->may_write += may_write;
	*holder = must_realloc(NULL, sizeof(**holder));
	**holder = (struct holder){
		.hold = hold, .may_write = may_write, .departures = hold->departures};
	return 0;
}

int holder_check(struct store *store, const struct holder *holder)
{
	return holder->departures != holder->hold->departures
		       ? -EMOVED
		       : ledger_check_home(store, holder->hold->file);
}

enum hold_state hold_state_of(struct store *store, uint64_t file)
{
	const struct hold *hold = find(store, file);

	if (!hold)
		return HOLD_NONE;
	return hold->locks ? HOLD_LOCKED : hold->is_unpublished ? HOLD_UNPUBLISHED : HOLD_OPEN;
}

bool file_is_held(struct store *store, uint64_t file)
{
	const struct hold *hold = find(store, file);

	return hold && hold->holders;
}

void hold_depart(struct store *store, uint64_t file)
{
	struct hold *hold = find(store, file);

	if (hold) {
		hold->departures++;
		hold->may_publish = false;
	}
}

static void expect(struct store *store, uint64_t file, uint64_t ns, bool is_awaited)
{
	struct expected *expected = must_realloc(NULL, sizeof(*expected));

	*expected = (struct expected){.hold = take(store, file, false),
				      .until = clock_now() + ns,
				      .is_awaited = is_awaited};
	expected->hold->may_write += !is_awaited; /* for all that is known */
	expected->hold->awaited += is_awaited;
	DL_APPEND(store->expected, expected);
}

void hold_expect(struct store *store, uint64_t file)
{
	expect(store, file, FOLLOWING_TIME, false);
}

/* A deleted file is not kept for a writer that may be dead. */
static void await_writer(struct store *store, uint64_t file)
{
	struct summary summary;

	if (store_get_summary(store, file, &summary) == 0 && summary.attr.nlink)
		expect(store, file,
		       summary.flags & FILE_UNWATCHED ? max(store->lease_time, store->moving_time)
						      : store->moving_time,
		       true);
}

void holds_stop_expecting(struct store *store, uint64_t now)
{
	struct expected *expected, *next;

	LOCKED(&store->mutex);
	DL_FOREACH_SAFE(store->expected, expected, next) {
		if (expected->until > now)
			continue;
		expected->hold->holders--;
		expected->hold->may_write -= !expected->is_awaited;
		expected->hold->awaited -= expected->is_awaited;
		free_if_unused(store, expected->hold);
		DL_DELETE(store->expected, expected);
		free(expected);
	}
}

int holder_mark(struct store *store, struct holder *holder, uint32_t flags)
{
	AUTO_RECORD(record);

	LOCKED(&store->mutex);
	int error =
		holder_check(store, holder) ?: store_get_record(store, holder->hold->file, &record);

	if (error)
		return error;
	if (flags & MARK_MOVING) {
		await_writer(store, holder->hold->file);
		return 0;
	}
	holder->hold->writers += !holder->writes;
	holder->hold->marks++;
	holder->writes = true;
	record.summary.flags |= FILE_LIVE | (flags & MARK_UNWATCHED ? FILE_UNWATCHED : 0);
	if (flags & MARK_CLEARS_SET_ID)
		clear_set_id(&record.summary.attr);
	store_put_record(store, TABLE_FILES, &record);
	db_write(store->db);
	return 0;
}

static void publish_if_done(struct store *store, struct hold *hold)
{
	if (hold->writers || !hold->may_publish || hold->is_unpublished)
		return;
	hold->is_unpublished = true;
	DL_APPEND(store->unpublished, hold);
}

void holder_close(struct store *store, struct holder *holder)
{
	struct hold *hold = holder->hold;

	LOCKED(&store->mutex);
	locks_release(holder);
	hold->holders--;
	hold->may_write -= holder->may_write;
	hold->writers -= holder->writes;
	if (holder->writes)
		publish_if_done(store, hold);
	free_if_unused(store, hold);
	free(holder);
}

void holder_abandon(struct store *store, const struct holder *holder)
{
	LOCKED(&store->mutex);
	if (!holder->may_write)
		return;
	holder->hold->may_publish &= !holder->writes;
	await_writer(store, holder->hold->file);
	holds_call_roll(store);
}

void hold_recover(struct store *store, uint64_t file, uint64_t roll)
{
	struct summary summary;

	LOCKED(&store->mutex);
	if (store->roll != roll || ledger_check_home(store, file) ||
	    store_get_summary(store, file, &summary) || !(summary.flags & FILE_LIVE))
		return;

	struct hold *hold = take(store, file, false);

	if ((summary.flags & FILE_UNWATCHED) && !hold->may_publish && !hold->awaited)
		await_writer(store, file);
	hold->may_publish = true;
	hold->holders--;
	publish_if_done(store, hold);
}

void holds_end_roll(struct store *store, uint64_t roll)
{
	atomic_compare_exchange_strong(&store->roll, &roll, 0);
}

enum writers hold_writers(struct store *store, uint64_t file)
{
	LOCKED(&store->mutex);
	const struct hold *hold = find(store, file);

	if (hold && hold->may_write)
		return WRITERS_SOME;
	return (hold && hold->awaited) || store->roll || clock_now() < store->unsure_until
		       ? WRITERS_UNSURE
		       : WRITERS_NONE;
}

static void unlist(struct store *store, struct hold *hold)
{
	DL_DELETE(store->unpublished, hold);
	hold->is_unpublished = false;
	free_if_unused(store, hold);
}

bool holds_next_unpublished(struct store *store, uint64_t *file, uint64_t *marks)
{
	LOCKED(&store->mutex);
	while (store->unpublished && store->unpublished->writers)
		unlist(store, store->unpublished);
	if (!store->unpublished)
		return false;
	*file = store->unpublished->file;
	*marks = store->unpublished->marks;
	return true;
}

void holds_publish(struct store *store, uint64_t file, uint64_t marks,
		   const struct summary *measured)
{
	AUTO_RECORD(record);
	struct summary *summary = &record.summary;

	LOCKED(&store->mutex);
	struct hold *hold = find(store, file);

	if (hold->marks != marks) /* it is measured again, or when that writer is gone */
		return;
	if (measured && hold->may_publish && store_get_record(store, file, &record) == 0) {
		summary->flags &=
			~(uint32_t)(FILE_LIVE | FILE_UNWATCHED | (FILE_LOST & ~measured->flags));
		summary->attr.size = measured->attr.size;
		summary->attr.blocks = measured->attr.blocks;
		summary->made |= measured->made;
		summary_take_time(summary, measured->floor);
		store_put_record(store, TABLE_FILES, &record);
		db_write(store->db);
	}
	unlist(store, hold);
}

void holds_free(struct store *store)
{
	holds_stop_expecting(store, UINT64_MAX);
	while (store->unpublished)
		unlist(store, store->unpublished);
}

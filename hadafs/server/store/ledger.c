#include "hadafs/server/store/ledger.h"

#include <errno.h>
#include <utlist.h>

#include "hadafs/server/store/membership.h"

#define OVERDUE (500 * NS_PER_MS)

struct prepared {
	uint64_t transaction;
	uint64_t overdue_at;
	uint64_t tag; /* 0 if it is from before a restart */
	struct prepared *prev, *next;
	size_t size;
	uint8_t steps[];
};

static struct wire steps_of(const struct prepared *prepared)
{
	return wire_over(prepared->steps, prepared->size);
}

/* From here on, static functions run with the mutex held. */

static void add(struct store *store, uint64_t transaction, struct wire steps, uint64_t overdue_at)
{
	size_t size = wire_left(&steps);
	struct prepared *prepared = must_realloc(NULL, sizeof(*prepared) + size);

	*prepared = (struct prepared){transaction, overdue_at, overdue_at ? map_tag(store->map) : 0,
				      .size = size};
	wire_get(&steps, prepared->steps, size);
	DL_APPEND(store->prepared, prepared);
	store->prepared_count++;
}

static void drop(struct store *store, struct prepared *prepared)
{
	DL_DELETE(store->prepared, prepared);
	store->prepared_count--;
	free(prepared);
}

static struct prepared *find(struct store *store, uint64_t transaction)
{
	struct prepared *prepared;

	DL_SEARCH_SCALAR(store->prepared, prepared, transaction, transaction);
	return prepared;
}

/* Looks at the transactions that are overdue by the time given. */
static int check_step(struct store *store, const struct step *wanted, uint64_t overdue_by)
{
	struct prepared *prepared;
	struct step step;

	DL_FOREACH(store->prepared, prepared) {
		struct wire steps = steps_of(prepared);

		while (prepared->overdue_at <= overdue_by && step_next(store, &steps, &step))
			if (steps_conflict(&step, wanted))
				return -EBUSY;
	}
	return 0;
}

static int check(struct store *store, uint64_t tag, struct wire steps)
{
	struct step step;

	if (store_check_tag(store, tag))
		return -EREMCHG;
	for (struct wire rest = steps; store->prepared && step_next(store, &rest, &step);)
		if (check_step(store, &step, UINT64_MAX))
			return -EBUSY;
	return steps_check(store, steps);
}

int ledger_run(struct store *store, uint64_t tag, struct wire steps)
{
	LOCKED(&store->mutex);
	int error = check(store, tag, steps);

	if (error)
		return error;
	steps_apply(store, steps);
	db_write(store->db);
	return 0;
}

int ledger_prepare(struct store *store, uint64_t transaction, uint64_t tag, struct wire steps)
{
	LOCKED(&store->mutex);
	if (find(store, transaction))
		return 0;

	int error = check(store, tag, steps);

	if (error)
		return error;
	db_put(store->db, key_of(TABLE_PREPARED, transaction), steps.at, wire_left(&steps), NULL,
	       0);
	db_write(store->db);
	add(store, transaction, steps, clock_now() + OVERDUE);
	return 0;
}

static void finish(struct store *store, uint64_t transaction, bool commits)
{
	LOCKED(&store->mutex);
	struct prepared *prepared = find(store, transaction);

	if (!prepared)
		return;
	if (commits)
		steps_apply(store, steps_of(prepared));
	db_delete(store->db, key_of(TABLE_PREPARED, transaction));
	db_write(store->db);
	drop(store, prepared);
}

void ledger_commit(struct store *store, uint64_t transaction)
{
	finish(store, transaction, true);
}

void ledger_abort(struct store *store, uint64_t transaction)
{
	finish(store, transaction, false);
}

static int check_reader(struct store *store, const struct step *like, uint64_t overdue_by)
{
	LOCKED(&store->mutex);
	return check_step(store, like, overdue_by);
}

int ledger_check_name(struct store *store, struct name name)
{
	if (!store->prepared_count)
		return 0;
	return check_reader(store, &(struct step){.kind = STEP_NAME, .name = name}, UINT64_MAX);
}

int ledger_check_file(struct store *store, uint64_t file)
{
	if (!store->prepared_count)
		return 0;
	return check_reader(store, &(struct step){.kind = STEP_PIN, .file = file}, UINT64_MAX);
}

int ledger_check_directory(struct store *store, uint64_t directory)
{
	if (!store->prepared_count)
		return 0;
	return check_reader(store, &(struct step){.kind = STEP_SEAL, .file = directory},
			    store->map->phase == PHASE_NAMES ? UINT64_MAX : clock_now());
}

int ledger_check_home(struct store *store, uint64_t file)
{
	if (!store->prepared)
		return 0;
	return check_step(store, &(struct step){.kind = STEP_SET, .file = file}, UINT64_MAX);
}

int ledger_check_epoch(struct store *store)
{
	struct prepared *prepared;

	LOCKED(&store->mutex);
	DL_FOREACH(store->prepared, prepared)
		if (prepared->tag != map_tag(store->map))
			return -EBUSY;
	return 0;
}

size_t ledger_list_overdue(struct store *store, uint64_t *transactions, size_t room)
{
	struct prepared *prepared;
	uint64_t now = clock_now();
	size_t count = 0;

	LOCKED(&store->mutex);
	DL_FOREACH(store->prepared, prepared)
		if (prepared->overdue_at <= now && count < room)
			transactions[count++] = prepared->transaction;
	return count;
}

static bool load_one(void *store, const struct db_key *key, struct wire steps)
{
	add(store, key_number(key), steps, 0);
	return true;
}

int ledger_load(struct store *store)
{
	return db_scan_table(store->db, TABLE_PREPARED, load_one, store);
}

void ledger_free(struct store *store)
{
	while (store->prepared)
		drop(store, store->prepared);
}

/*
 * Names and records move by ordinary transactions, so a crash leaves each here or there. A record
 * goes along with its only name, since a file whose name and record are together is the quickest.
 */
#include "hadafs/server/regroup/pass.h"

#define BATCH 128
#define SCAN_LIMIT 65536 /* keys between looks at whether to go on */

/* A name, a record or a share that must leave. */
struct batch {
	struct pass *pass;
	enum table table;
	struct db_key from;
	size_t count, scanned;
	bool has_more;
	struct db_key keys[BATCH];
};

/* Sends the name to its keeper, if it is not there yet, and has it lead to `home`. */
static int plan_name(struct pass *pass, struct plan *plan, struct name name, uint64_t file,
		     int home)
{
	unsigned keeper = map_keeper(pass->task.map, name_hash(name));
	struct place place = {.name = name};
	struct target target;
	int error = find_target(&pass->task, &place, &target);

	/* If a client took it away, the record has changed too. If not, it is for fsck. */
	if (error || target.id.ino != file)
		return error == -ENOENT ? 0 : error;
	if (place.keeper != keeper)
		plan_add(plan, (struct step){STEP_NAME, place.keeper, NAME_RELOCATES, file,
					     .name = name, .target.home = target.home});
	if (home >= 0)
		target.home = (uint32_t)home;
	plan_add(plan,
		 (struct step){STEP_NAME, keeper, NAME_RELOCATES, place.keeper == keeper ? file : 0,
			       .name = name, .target = target});
	return 0;
}

static enum hold_state state_of(struct store *store, uint64_t file)
{
	LOCKED(&store->mutex);
	return hold_state_of(store, file);
}

/* Gives -ENOLCK or -ETXTBSY for one that must stay for now. */
static int plan_record(struct pass *pass, struct plan *plan, uint64_t file, bool only_if_easy)
{
	const struct map *map = pass->task.map;
	enum hold_state state = state_of(pass->store, file);
	struct item item = {.text = ""};
	AUTO_VALUE(value);
	AUTO_RECORD(record);
	int error = db_get(pass->store->db, key_of(TABLE_FILES, file), &value);

	error = error ?: record_decode(value.wire.at, wire_left(&value.wire), &record);
	if (error)
		return error == -ENOENT ? -EAGAIN : error;

	uint32_t names = record.summary.attr.nlink;

	if (only_if_easy && (state || names != 1))
		return -ETXTBSY;
	if (state == HOLD_LOCKED || state == HOLD_UNPUBLISHED || !names)
		return state == HOLD_LOCKED ? -ENOLCK : state == HOLD_OPEN ? -ETXTBSY : -EAGAIN;
	record_first_name(&record, &item);

	unsigned home = map_keeper(map, name_hash((struct name){item.number, item.text}));
	uint32_t flags = state ? RECORD_IS_HELD : 0;

	if (home == pass->store->number) /* it was renamed meanwhile */
		return -EAGAIN;
	plan_add(plan,
		 (struct step){STEP_GIVE, pass->store->number, flags, file, .record = value.wire});
	plan_add(plan, (struct step){STEP_TAKE, home, flags, file, .record = value.wire});
	for (struct wire items = wire_over(record.items, record.items_size);
	     !error && item_next(&items, &item);)
		if (item.kind == ITEM_NAME)
			error = plan_name(pass, plan, (struct name){item.number, item.text}, file,
					  (int)home);
	return error;
}

static int plan_named(struct pass *pass, struct plan *plan, const struct db_key *key)
{
	char text[NAME_MAX + 1];
	struct name name = {key_number(key), text};
	struct target target;

	key_name(key, text);

	int error = store_get_target(pass->store, name, &target);

	if (error)
		return error == -ENOENT ? 0 : error;

	AUTO_RECORD(record);
	bool is_together = target.home == pass->store->number &&
			   store_get_record(pass->store, target.id.ino, &record) == 0 &&
			   record_has_name(&record, name);

	error = is_together ? plan_record(pass, plan, target.id.ino, true) : -ETXTBSY;
	return error == -ETXTBSY ? plan_name(pass, plan, name, target.id.ino, -1) : error;
}

/* A directory's mtime is the latest of its shares', so one that leaves passes its time on. */
static int plan_share(struct pass *pass, struct plan *plan, uint64_t directory)
{
	struct share share;
	int error = store_get_share(pass->store, directory, &share);

	if (!error && !share.is_removed)
		plan_add(plan, (struct step){STEP_DATE, map_choose(pass->task.map, 0),
					     .file = directory, .time = share.changed});
	plan->is_durable = true;
	return error;
}

static int move_together(struct batch *batch, const struct db_key *keys, size_t count)
{
	struct pass *pass = batch->pass;
	AUTO_PLAN(plan);
	int error = pass_go_on(pass);

	for (const struct db_key *key = keys; !error && key < keys + count; key++)
		error = batch->table == TABLE_NAMES ? plan_named(pass, &plan, key)
			: batch->table == TABLE_FILES
				? plan_record(pass, &plan, key_number(key), false)
				: plan_share(pass, &plan, key_number(key));
	if (error || !plan.size)
		return error;
	crash_point("moving-names");
	return pass_move(pass, &plan);
}

static const char *reason_for(int error)
{
	return error == -ENOLCK	   ? "it is locked"
	       : error == -ETXTBSY ? "it is deleted, but still open"
	       : error == -EAGAIN  ? NULL
				   : strerror(-error);
}

/* One that is in use must not hold up the others. */
static int move_some(struct batch *batch, const struct db_key *keys, size_t count)
{
	int error = move_together(batch, keys, count);

	if (!error || error == -EIO || error == -EREMCHG || error == -EINTR)
		return error;
	if (count > 1)
		return move_some(batch, keys, count / 2)
			       ?: move_some(batch, keys + count / 2, count - count / 2);
	pass_put_off(batch->pass, key_number(keys), reason_for(error));
	return 0;
}

static bool gather(void *context, const struct db_key *key, UNUSED struct wire value)
{
	struct batch *batch = context;
	const struct pass *pass = batch->pass;
	char text[NAME_MAX + 1];

	batch->from = *key;
	batch->has_more = batch->count == BATCH || ++batch->scanned == SCAN_LIMIT;
	if (batch->has_more)
		return false;
	if (batch->table != TABLE_NAMES ||
	    map_keeper(pass->task.map, key_name(key, text)) != pass->store->number)
		batch->keys[batch->count++] = *key;
	return true;
}

static int move_table(struct pass *pass, enum table table)
{
	AUTO_FREE struct batch *batch = must_realloc(NULL, sizeof(*batch));
	int error = 0;

	*batch = (struct batch){pass, table, key_of(table, 0), .has_more = true};
	while (!error && batch->has_more) {
		batch->count = batch->scanned = 0;
		batch->has_more = false;
		error = db_scan(pass->store->db, batch->from, key_of(table, UINT64_MAX), gather,
				batch)
				?: move_some(batch, batch->keys, batch->count);

		/* Only a pass that finds nothing can say that all is done. */
		pass->is_unfinished |= batch->count && table != TABLE_SHARES;
	}
	return error;
}

static bool note_doomed(void *pass, UNUSED const struct db_key *key, UNUSED struct wire value)
{
	pass_put_off(pass, 0, NULL);
	return false;
}

int move_names(struct pass *pass)
{
	int error = move_table(pass, TABLE_NAMES);

	if (error || map_is_open(pass->task.map, pass->store->number))
		return error;
	error = move_table(pass, TABLE_FILES)
			?: db_scan_table(pass->store->db, TABLE_DOOMED, note_doomed, pass);
	return error || pass->is_unfinished ? error : move_table(pass, TABLE_SHARES);
}

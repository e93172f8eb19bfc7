#include "hadafs/server/store/steps.h"

#include <errno.h>
#include <sys/stat.h>

#include "hadafs/server/store/doomed.h"
#include "hadafs/server/store/holds.h"

static void code_name(struct codec codec, struct name *name)
{
	code64(codec, &name->directory);
	code_string(codec, &name->text);
	codec.wire->failed |= name->text && strlen(name->text) > NAME_MAX;
}

void code_step(struct codec codec, struct step *step)
{
	code32(codec, &step->kind);
	code32(codec, &step->member);
	code32(codec, &step->flags);
	code64(codec, &step->file);
	code_name(codec, &step->name);
	if (step->kind == STEP_NAME)
		code_target(codec, &step->target);
	if (step->kind == STEP_MOVE)
		code_name(codec, &step->new_name);
	if (step->kind == STEP_CREATE || step->kind == STEP_SET)
		code_summary(codec, &step->summary);
	if (step->kind == STEP_CREATE)
		code_string(codec, &step->link);
	if (step->kind == STEP_GIVE || step->kind == STEP_TAKE)
		code_bytes(codec, &step->record);
	if (step->kind == STEP_DATE)
		code_time(codec, &step->time);
	if (step->kind == STEP_RESTRIPE) {
		code32(codec, &step->stripe);
		code32(codec, &step->from);
		code32(codec, &step->to);
		codec.wire->failed |= step->stripe >= STRIPES_MAX || step->to >= GROUP_MEMBERS_MAX;
	}

	bool needs_name = step->kind == STEP_NAME || step->kind == STEP_CREATE;

	codec.wire->failed |=
		!step->kind || step->kind >= STEP_LIMIT || (needs_name && !step->name.text);
}

bool step_next(const struct store *store, struct wire *steps, struct step *step)
{
	while (wire_left(steps) && !steps->failed) {
		*step = (struct step){0};
		code_step((struct codec){steps, true}, step);
		if (!steps->failed && step->member == store->number)
			return true;
	}
	return false;
}

static bool bars(const struct step *a, const struct step *b)
{
	if (a->kind == STEP_NAME && b->kind == STEP_NAME)
		return a->name.directory == b->name.directory &&
		       strcmp(a->name.text, b->name.text) == 0;
	if (a->kind == STEP_GIVE || a->kind == STEP_TAKE)
		return a->file == b->file && b->kind != STEP_NAME && b->kind != STEP_SEAL &&
		       b->kind != STEP_DATE;
	if (a->kind == STEP_SEAL)
		return (b->kind == STEP_NAME && b->name.directory == a->file) ||
		       (b->kind == STEP_SEAL && b->file == a->file);
	return a->kind == STEP_MOVE && (b->kind == STEP_MOVE || b->kind == STEP_PIN) &&
	       a->file == b->file;
}

bool steps_conflict(const struct step *a, const struct step *b)
{
	return bars(a, b) || bars(b, a);
}

static struct item item_of(struct name name)
{
	return (struct item){.kind = ITEM_NAME, .number = name.directory, .text = name.text};
}

static int check_name(struct store *store, const struct step *step)
{
	struct target found;
	struct share share;
	int error = store_get_target(store, step->name, &found);

	if (error && error != -ENOENT)
		return error;
	if (found.id.ino != step->file)
		return step->file ? -EAGAIN : -EEXIST;
	if (step->file && (step->flags & NAME_RELOCATES) && !step->target.id.ino)
		return found.home == step->target.home ? 0 : -EAGAIN;
	if (step->file)
		return 0;

	/* Whoever has seen a name absent from its former keeper relies on it staying so. */
	if (store->map->phase == PHASE_NAMES &&
	    map_keeper(store->map, name_hash(step->name)) != store->number)
		return -EAGAIN;
	error = store_get_share(store, step->name.directory, &share);
	return error ?: share.is_removed ? -ENOENT : store_admit_metadata(store);
}

static int check_move(struct store *store, const struct step *step)
{
	AUTO_RECORD(record);
	struct item old = item_of(step->name);
	int error = store_get_record(store, step->file, &record);
	uint32_t names = record.summary.attr.nlink;

	if (error && error != -ESTALE)
		return error;
	if (step->name.text)
		return record_find(&record, &old) ? 0 : -EAGAIN;
	if (error && store->map->phase == PHASE_NAMES)
		return -EAGAIN;
	return !names ? -ENOENT : names >= LINKS_MAX ? -EMLINK : 0;
}

static int check_give(struct store *store, const struct step *step)
{
	AUTO_VALUE(value);
	int error = db_get(store->db, key_of(TABLE_FILES, step->file), &value);
	enum hold_state state = hold_state_of(store, step->file);
	size_t size = wire_left(&step->record);

	if (error)
		return error == -ENOENT ? -EAGAIN : error;
	if (!step->record.at || wire_left(&value.wire) != size ||
	    memcmp(value.wire.at, step->record.at, size) != 0)
		return -EAGAIN;
	return !state || (state == HOLD_OPEN && (step->flags & RECORD_IS_HELD)) ? 0 : -EAGAIN;
}

static int check(struct store *store, const struct step *step)
{
	struct summary summary;
	struct share share;

	if (step->kind == STEP_NAME)
		return check_name(store, step);
	if (step->kind == STEP_MOVE)
		return check_move(store, step);
	if (step->kind == STEP_GIVE)
		return check_give(store, step);
	if (step->kind == STEP_DATE)
		return store_get_share(store, step->file, &share);
	if (step->kind == STEP_SEAL)
		return store_get_share(store, step->file, &share) ?: share.entries ? -ENOTEMPTY : 0;
	if (step->kind == STEP_CREATE && store_surely_lacks(store, step->file))
		return 0;

	int error = store_get_summary(store, step->file, &summary);

	if (step->kind == STEP_SET || (error && error != -ESTALE))
		return error;
	if (step->kind == STEP_CREATE)
		return error ? 0 : -EAGAIN;
	if (step->kind == STEP_TAKE)
		return error ? store_admit_metadata(store) : -EAGAIN;
	if (step->kind == STEP_RESTRIPE)
		return error
			       ?: step->stripe < summary.stripe_count &&
					  summary.stripes[step->stripe] == step->from
				  ? 0
				  : -EAGAIN;
	return summary.attr.nlink && summary.parent == step->name.directory ? 0 : -EAGAIN;
}

int steps_check(struct store *store, struct wire steps)
{
	struct step step;
	int error = 0;

	while (!error && step_next(store, &steps, &step))
		error = check(store, &step);
	return steps.failed ? -EINVAL : error;
}

/* Several names may be in one directory, and a batch can't be read back. */
struct touched_shares {
	size_t count;
	struct touched_share {
		uint64_t directory;
		struct share share;
	} * each;
};

static struct share *touch_share(struct store *store, struct touched_shares *touched,
				 uint64_t directory)
{
	for (size_t i = touched->count; i--;)
		if (touched->each[i].directory == directory)
			return &touched->each[i].share;
	touched->each = must_realloc(touched->each, ++touched->count * sizeof(*touched->each));

	struct touched_share *added = &touched->each[touched->count - 1];

	added->directory = directory;
	store_get_share(store, directory, &added->share);
	return &added->share;
}

static void change_share(struct share *share, const struct step *step, const struct target *old)
{
	const struct target *new = &step->target;

	share->entries += (uint64_t)((new->id.ino != 0) - (old->id.ino != 0));
	share->directories += (uint64_t)((new->type == S_IFDIR) - (old->type == S_IFDIR));
	if (!(step->flags & NAME_RELOCATES))
		clock_gettime(CLOCK_REALTIME, &share->changed); /* finer than any floor just set */
}

static void apply_date(struct share *share, const struct step *step)
{
	if (time_is_after(step->time, share->changed))
		share->changed = step->time;
}

static void apply_name(struct store *store, struct step *step, struct touched_shares *touched)
{
	uint8_t bytes[sizeof(step->target)];
	struct wire wire = wire_over(bytes, sizeof(bytes));
	struct target old = {0};

	if (step->file)
		store_get_target(store, step->name, &old);
	change_share(touch_share(store, touched, step->name.directory), step, &old);
	code_target((struct codec){&wire, false}, &step->target);
	if (step->target.id.ino)
		db_put(store->db, key_of_name(step->name), bytes, wire_used(&wire), NULL, 0);
	else
		db_delete(store->db, key_of_name(step->name));
}

static void apply_create(struct store *store, const struct step *step)
{
	AUTO_RECORD(record);
	struct item name = item_of(step->name);

	record.summary = step->summary;
	record_add(&record, &name);
	if (step->link)
		record_add(&record, &(struct item){.kind = ITEM_LINK, .text = step->link});
	store_put_record(store, TABLE_FILES, &record);
	store_note_record(store, record.summary.attr.id.ino);
}

static void move(struct record *record, const struct step *step)
{
	struct item old = item_of(step->name), new = item_of(step->new_name);

	if (old.text && record_remove(record, &old))
		record->summary.attr.nlink--;
	if (!new.text)
		return;
	record_add(record, &new);
	record->summary.attr.nlink++;
	if (S_ISDIR(record->summary.attr.mode))
		record->summary.parent = new.number;
}

void clear_set_id(struct attr *attr)
{
	if (!S_ISDIR(attr->mode))
		attr->mode &= ~(uint32_t)(attr->mode & S_IXGRP ? S_ISUID | S_ISGID : S_ISUID);
}

static void set(struct summary *summary, uint32_t flags, const struct summary *given)
{
	struct attr *attr = &summary->attr;

	if (flags & SET_UID)
		attr->uid = given->attr.uid;
	if (flags & SET_GID)
		attr->gid = given->attr.gid;
	if (flags & SET_NO_SET_ID)
		clear_set_id(attr);
	if (flags & SET_MODE)
		attr->mode = (attr->mode & S_IFMT) | (given->attr.mode & ALLPERMS);
	if (flags & (SET_ATIME | SET_ATIME_NOW))
		attr->atime = flags & SET_ATIME_NOW ? attr->ctime : given->attr.atime;
	if (flags & (SET_MTIME | SET_MTIME_NOW))
		attr->mtime = flags & SET_MTIME_NOW ? attr->ctime : given->attr.mtime;
	if ((flags & SET_FLOOR) && time_is_after(given->floor, summary->floor))
		summary->floor = given->floor;
	if ((flags & SET_LAYOUT) && S_ISDIR(attr->mode))
		summary->stripe_size = given->stripe_size;
}

static void apply_to_record(struct store *store, const struct step *step)
{
	AUTO_RECORD(record);

	if (store_get_record(store, step->file, &record))
		return;
	clock_gettime(CLOCK_REALTIME, &record.summary.attr.ctime);
	if (step->kind == STEP_MOVE)
		move(&record, step);
	else
		set(&record.summary, step->flags, &step->summary);
	if (step->kind == STEP_MOVE && !record.summary.attr.nlink)
		doom(store, &record, step->flags & MOVE_REPLACED);
	else
		store_put_record(store, TABLE_FILES, &record);
}

static void apply_restripe(struct store *store, const struct step *step)
{
	AUTO_RECORD(record);
	struct summary *summary = &record.summary;
	uint64_t bit = UINT64_C(1) << step->stripe;

	if (store_get_record(store, step->file, &record))
		return;
	summary_restripe(summary, step->stripe, step->to);

	/* A live file may have made it without saying so. */
	if ((step->flags & RESTRIPE_LOST) &&
	    ((summary->made & bit) || (summary->flags & FILE_LIVE))) {
		summary->made |= bit;
		summary->flags |= FILE_LOST;
	}
	store_put_record(store, TABLE_FILES, &record);
}

static void apply_rehome(struct store *store, const struct step *step)
{
	struct db_key key = key_of(TABLE_FILES, step->file);

	if (step->kind == STEP_GIVE) {
		db_delete(store->db, key);
		hold_depart(store, step->file);
		return;
	}
	db_put(store->db, key, step->record.at, wire_left(&step->record), NULL, 0);
	store_note_record(store, step->file);
	if (step->flags & RECORD_IS_HELD)
		hold_expect(store, step->file);
}

void steps_apply(struct store *store, struct wire steps)
{
	struct touched_shares touched = {0};
	struct step step;

	while (step_next(store, &steps, &step)) {
		bool rehomes = step.kind == STEP_GIVE || step.kind == STEP_TAKE;

		if (rehomes || (step.kind == STEP_NAME && (step.flags & NAME_RELOCATES)))
			store->moves++;
		if (step.kind == STEP_NAME)
			apply_name(store, &step, &touched);
		else if (step.kind == STEP_CREATE)
			apply_create(store, &step);
		else if (step.kind == STEP_SEAL)
			*touch_share(store, &touched, step.file) =
				(struct share){.changed = file_time_now(), .is_removed = true};
		else if (step.kind == STEP_DATE)
			apply_date(touch_share(store, &touched, step.file), &step);
		else if (step.kind == STEP_RESTRIPE)
			apply_restripe(store, &step);
		else if (rehomes)
			apply_rehome(store, &step);
		else if (step.kind != STEP_PIN)
			apply_to_record(store, &step);
	}
	for (size_t i = 0; i < touched.count; i++)
		store_put_share(store, touched.each[i].directory, touched.each[i].share);
	free(touched.each);
}

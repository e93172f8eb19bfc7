/*
 * ORDER_CHECK: a member checks its own tables against the others', while clients run. Something is
 * wrong only if it reads the same before and after what contradicts it. Each repair is a plan that
 * expects just that, so it can't undo a client's change.
 */
#include "core/random.h"
#include "hadafs/queries.h"
#include "hadafs/server/bridge/records.h"
#include "hadafs/server/query/orders.h"
#include "hadafs/server/store/ledger.h"
#include "hadafs/server/store/membership.h"
#include "hadafs/server/store/pieces.h"

#define BATCH 64
#define LOST_AND_FOUND "lost+found"

struct checker {
	struct stream stream;
	const struct map *map;
	struct store *store;
	struct task *task;
	uint32_t check, repairs;

	struct db_key from;
	size_t count;
	struct db_key keys[BATCH];
	uint64_t last_directory;
	unsigned shelf;
	uint64_t leftovers;
};

static void add_finding(struct checker *checker, struct finding finding)
{
	struct wire body = report_begin(&checker->stream,
					16 + strlen(finding.path ?: "") + strlen(finding.text));

	code_finding((struct codec){&body, false}, &finding);
	report_finish(&checker->stream, REPORT_FINDING, &body);
}

/* Frees `path`. A repair that another member or a client has forestalled is no finding. */
static int settle(struct checker *checker, char *path, uint32_t flags, const char *text,
		  const struct plan *plan)
{
	int error = checker->repairs && plan ? task_run(checker->task, plan) : -EPERM;

	if (error != -ERESTART && error != -EEXIST)
		add_finding(checker,
			    (struct finding){flags | (error ? 0 : FINDING_REPAIRED), path, text});
	free(path);
	return error == -EIO || error == -EREMCHG ? error : 0;
}

static void plan_directory(struct checker *checker, struct plan *plan, struct name name,
			   struct file_id id, bool has_name)
{
	unsigned keeper = map_keeper(checker->map, name_hash(name));
	struct timespec now = file_time_now();
	struct summary summary = {
		.attr = {id, S_IFDIR | S_IRWXU, 1, geteuid(), getegid(), .atime = now, .mtime = now,
			 .ctime = now},
		.parent = name.directory,
	};

	plan_add(plan, (struct step){STEP_NAME, keeper, .file = has_name ? id.ino : 0, .name = name,
				     .target = {id, S_IFDIR, keeper}});
	plan_add(plan, (struct step){STEP_CREATE, keeper, .file = id.ino, .name = name,
				     .summary = summary});
	plan->is_durable = true;
}

/* Sets `name` to the file's place in lost+found, which is made if a repair needs it. */
static int find_refuge(struct checker *checker, uint64_t ino, char text[24], struct name *name)
{
	struct place place = {.name = {ROOT_ID.ino, LOST_AND_FOUND}};
	struct target target = {0};
	int error = checker->repairs ? find_target(checker->task, &place, &target) : 0;

	if (error == -ENOENT) {
		AUTO_PLAN(plan);

		plan_directory(checker, &plan, place.name, store_new_file_id(checker->store),
			       false);
		task_run(checker->task, &plan);
		error = find_target(checker->task, &place, &target);
	}
	snprintf(text, 24, "#%ju", (uintmax_t)ino);
	*name = (struct name){target.id.ino, text};
	return error ?: checker->repairs && target.type != S_IFDIR ? -ENOTDIR : 0;
}

static int check_root(struct checker *checker)
{
	struct found root;
	int error = map_leader(checker->map) == checker->store->number
			    ? find_afresh(checker->task, ROOT_ID.ino, &root)
			    : 0;

	if (error != -ESTALE)
		return error;
	if (checker->repairs)
		membership_make_root(checker->store);
	db_sync(checker->store->db);
	add_finding(checker,
		    (struct finding){FINDING_LOSS | (checker->repairs ? FINDING_REPAIRED : 0), "/",
				     "its owner, mode and layout are lost"});
	return 0;
}

static bool count_name(void *context, UNUSED const struct db_key *key, struct wire value)
{
	struct share *counted = context;
	struct target target;

	code_target((struct codec){&value, true}, &target);
	counted->entries++;
	counted->directories += target.type == S_IFDIR;
	return true;
}

/* Says whether the share is wrong, and gives the right one. */
static bool is_miscounted(struct store *store, uint64_t directory, struct share *right)
{
	struct share stored;

	store_get_share(store, directory, &stored);
	*right = (struct share){.changed = stored.changed, .is_removed = stored.is_removed};
	db_scan(store->db, key_of_hash(directory, 0), key_of_hash(directory, UINT64_MAX),
		count_name, right);
	return right->entries != stored.entries || right->directories != stored.directories;
}

static bool recount(struct checker *checker, uint64_t directory, bool revives)
{
	struct share right;

	if (!revives && !is_miscounted(checker->store, directory, &right))
		return false;

	LOCKED(&checker->store->mutex);
	if (!is_miscounted(checker->store, directory, &right) && !revives)
		return false;
	right.is_removed &= !revives;
	if (checker->repairs)
		store_put_share(checker->store, directory, right);
	db_write(checker->store->db);
	return true;
}

static int check_count(struct checker *checker, uint64_t directory, bool revives)
{
	if (!recount(checker, directory, revives))
		return 0;
	return settle(checker, path_of_file(checker->task, directory),
		      checker->repairs ? FINDING_REPAIRED : 0,
		      revives ? "it is half removed" : "its names are miscounted", NULL);
}

/* Gives -ESTALE if no member has it. */
static int find_record(struct checker *checker, uint64_t ino, unsigned *home, struct record *record)
{
	struct found file;
	int error = map_has(checker->map, *home) ? fetch_record(checker->task, *home, ino, record)
						 : -ESTALE;

	if (error != -ESTALE)
		return error;
	error = find_afresh(checker->task, ino, &file);
	*home = error ? *home : file.home;
	return error ?: fetch_record(checker->task, file.home, ino, record);
}

static int check_name(struct checker *checker, const struct db_key *key)
{
	char text[NAME_MAX + 1];
	struct place place = {.name = {key_number(key), text}};
	unsigned self = checker->store->number;
	struct target target, again;
	AUTO_RECORD(record);
	AUTO_RECORD(later);
	AUTO_PLAN(plan);

	if (map_keeper(checker->map, key_name(key, text)) != self)
		return settle(checker, path_of_name(checker->task, place.name), 0,
			      "the name is on the wrong server", NULL);
	if (checker->last_directory != place.name.directory)
		check_count(checker, checker->last_directory = place.name.directory, false);

	int error = find_target(checker->task, &place, &target);
	unsigned home = target.home;

	error = error ?: find_record(checker, target.id.ino, &home, &record);
	if (error ? error != -ESTALE : record_has_name(&record, place.name) && home == target.home)
		return error == -ENOENT ? 0 : error;

	/* The name may have gone and come back, but then the record has changed. */
	if (find_target(checker->task, &place, &again) || again.id.ino != target.id.ino ||
	    find_record(checker, target.id.ino, &home, &later) != error ||
	    time_is_after(later.summary.attr.ctime, record.summary.attr.ctime))
		return 0;
	if (error && target.type == S_IFDIR) {
		plan_directory(checker, &plan, place.name, target.id, true);
		return settle(checker, path_of_name(checker->task, place.name), FINDING_LOSS,
			      "its owner, mode and layout are lost", &plan);
	}
	again = !error && record_has_name(&record, place.name)
			? (struct target){target.id, target.type, home}
			: (struct target){0};
	plan_add(&plan, (struct step){STEP_NAME, self, .file = target.id.ino, .name = place.name,
				      .target = again});
	return settle(checker, path_of_name(checker->task, place.name), error ? FINDING_LOSS : 0,
		      error ? "the file is lost" : "the name and its file disagree", &plan);
}

static bool is_unchanged(struct checker *checker, const struct record *record)
{
	const struct summary *before = &record->summary;
	struct summary now;

	return !ledger_check_file(checker->store, before->attr.id.ino) &&
	       !store_get_summary(checker->store, before->attr.id.ino, &now) &&
	       !time_is_after(now.attr.ctime, before->attr.ctime) && now.flags == before->flags &&
	       now.attr.size == before->attr.size && now.made == before->made;
}

static int check_named(struct checker *checker, const struct record *record, struct name name)
{
	struct found file = {record->summary, checker->store->number};
	struct place place = {.name = name};
	struct target target;
	char text[24];
	AUTO_PLAN(plan);
	int error = find_target(checker->task, &place, &target);

	if (error ? error != -ENOENT : target.id.ino == ino_of(&file))
		return error;
	if (!is_unchanged(checker, record))
		return 0;

	bool is_taken = !error;

	error = is_taken ? find_refuge(checker, ino_of(&file), text, &place.name) : 0;
	if (error)
		return error;
	plan_add(&plan,
		 (struct step){STEP_NAME, map_keeper(checker->map, name_hash(place.name)),
			       NAME_RELOCATES, .name = place.name, .target = target_of(&file)});
	if (is_taken)
		plan_add(&plan, (struct step){STEP_MOVE, file.home, .file = ino_of(&file),
					      .name = name, .new_name = place.name});
	return settle(checker, path_of_name(checker->task, name), 0,
		      is_taken ? "another file has its name, so it belongs in " LOST_AND_FOUND
			       : "its name is missing",
		      &plan);
}

/* Gives each stripe whose server or piece is gone a member, where it reads as an error. */
static int plan_stripe(struct checker *checker, struct plan *plan, const struct summary *summary,
		       uint32_t stripe)
{
	struct task *task = checker->task;
	unsigned from = summary->stripes[stripe];
	bool has_server = map_has(checker->map, from);
	unsigned to =
		has_server ? from : map_choose(checker->map, mix(summary->attr.id.ino) + stripe);
	struct summary moved = *summary;
	uint8_t bytes[ANSWER_SIZE];
	struct wire piece = wire_over(bytes, sizeof(bytes));
	struct reply reply = {.data = bytes};
	struct request request =
		question(has_server ? ASK_PIECE : ASK_REMOVE_PIECES, summary->attr.id.ino);

	if (has_server && (!(summary->made >> stripe & 1) || !(summary->flags & FILE_LOST)))
		return 0;
	summary_restripe(&moved, stripe, to);
	request.position = piece_of(&moved, stripe).part;

	/* The start of a copy, from a change that was cut short, must not pass for the content. */
	wire_put64(&piece, request.offset);
	wire_put32(&piece, (uint32_t)request.position);
	request.data = bytes;
	request.data_length = (uint32_t)wire_used(&piece);

	int error = has_server || checker->repairs
			    ? member_call(task->group, to, &request, &reply, &task->patience)
			    : 0;

	if (has_server ? error == -ENOENT : !error)
		plan_add(plan, (struct step){STEP_RESTRIPE, checker->store->number, RESTRIPE_LOST,
					     summary->attr.id.ino, .stripe = stripe, .from = from,
					     .to = to});
	return error == -ENOENT ? 0 : error;
}

/* A writer that leaves has the home take the size from the pieces. */
static int take_size(struct checker *checker, const struct summary *summary)
{
	struct task *task = checker->task;
	struct open *open = NULL;
	int error = open_file(task, &(struct found){*summary, checker->store->number}, OPEN_WRITE,
			      &open);

	if (error)
		return error;
	error = hold_call(task, open, &(struct request){.op = OP_MARK}, &(struct reply){0});
	open_close(task->group, open);
	return error;
}

static int check_content(struct checker *checker, const struct record *record)
{
	const struct summary *summary = &record->summary;
	struct summary measured = *summary;
	bool is_live = summary->flags & FILE_LIVE, has_servers = true, is_lost = false;
	AUTO_PLAN(plan);

	for (uint32_t i = 0; i < summary->stripe_count; i++) {
		bool has_server = map_has(checker->map, summary->stripes[i]);

		has_servers &= has_server;
		is_lost |= !has_server && (is_live || summary->made >> i & 1);
	}

	int error = has_servers && summary->made ? group_measure(checker->task->group, &measured,
								 &checker->task->patience)
						 : 0;

	is_lost |= has_servers && (measured.flags & FILE_LOST);
	if (error ||
	    (has_servers && !is_lost && (is_live || measured.attr.size == summary->attr.size)) ||
	    !is_unchanged(checker, record))
		return error;

	char *path = path_of_file(checker->task, summary->attr.id.ino);

	if (has_servers && !is_lost)
		return settle(checker, path,
			      checker->repairs && !take_size(checker, summary) ? FINDING_REPAIRED
									       : 0,
			      "its content has another size than it should", NULL);
	if (has_servers && (summary->flags & FILE_LOST))
		return settle(checker, path, FINDING_LOSS | FINDING_HARMLESS, "its content is lost",
			      NULL);
	for (uint32_t i = 0; !error && i < summary->stripe_count; i++)
		error = plan_stripe(checker, &plan, &measured, i);
	plan.is_durable = true;
	return settle(checker, path, is_lost ? FINDING_LOSS : 0,
		      is_lost ? "its content is lost" : "its layout names a server that is gone",
		      error || !plan.size ? NULL : &plan)
		       ?: error;
}

static int check_record(struct checker *checker, const struct db_key *key)
{
	AUTO_RECORD(record);
	int error = fetch_record(checker->task, checker->store->number, key_number(key), &record);
	struct item item;

	if (error || !record.summary.attr.nlink)
		return error == -ESTALE ? 0 : error;
	for (struct wire items = wire_over(record.items, record.items_size);
	     !error && item_next(&items, &item);) {
		if (item.kind == ITEM_NAME)
			error = check_named(checker, &record,
					    (struct name){item.number, item.text});
	}
	return error ?: check_content(checker, &record);
}

static int check_share(struct checker *checker, const struct db_key *key)
{
	uint64_t ino = key_number(key);
	struct found directory = {0};
	struct share before, share;
	struct name name;
	char text[24];
	AUTO_PLAN(plan);
	int error =
		check_count(checker, ino, false) ?: store_get_share(checker->store, ino, &before);

	if (error || (!before.entries && !before.is_removed))
		return error;
	error = find_afresh(checker->task, ino, &directory);
	if (error && error != -ESTALE)
		return error;
	if (!error && directory.summary.attr.nlink)
		return before.is_removed ? check_count(checker, ino, true) : 0;
	if (store_get_share(checker->store, ino, &share) || !share.entries)
		return 0;
	error = find_refuge(checker, ino, text, &name);
	if (error)
		return error;
	plan_directory(checker, &plan, name, (struct file_id){ino, random_id() | 1}, false);
	return settle(checker, path_join("/" LOST_AND_FOUND, text), FINDING_LOSS,
		      "a directory is lost, and what it held belongs here", &plan);
}

static int check_piece(void *context, struct piece_id piece)
{
	struct checker *checker = context;
	struct task *task = checker->task;
	struct found file = {0};

	task->patience = patience_of(task->group);

	int error = find_afresh(task, piece.file, &file);

	if (error && error != -ESTALE)
		return error;
	for (uint32_t i = 0; !error && i < file.summary.stripe_count; i++)
		if (file.summary.stripes[i] == checker->store->number &&
		    piece_of(&file.summary, i).part == piece.part)
			return 0;
	checker->leftovers++;
	if (!checker->repairs)
		return 0;

	/* A record that is gone must stay gone; and under another map this may be a copy arriving.
	 */
	AUTO_FREE struct survey *all =
		survey_map(task->group, checker->map, question(ASK_SYNC, 0), &task->patience);

	return survey_error(all) ?: piece_remove(checker->store, piece);
}

static int check_shelf(struct checker *checker)
{
	char text[128];

	if (checker->shelf < PIECE_SHELVES)
		return pieces_list_shelf(checker->store, checker->shelf++, check_piece, checker);
	snprintf(text, sizeof(text), "hadafsd-%u has %ju pieces of data that belong to no file",
		 checker->store->number, (uintmax_t)checker->leftovers);
	if (checker->leftovers)
		add_finding(checker,
			    (struct finding){FINDING_HARMLESS |
						     (checker->repairs ? FINDING_REPAIRED : 0),
					     NULL, text});
	return STREAM_ENDED;
}

static const struct {
	enum table table;
	int (*check)(struct checker *checker, const struct db_key *key);
} tables[CHECK_LIMIT] = {
	[CHECK_NAMES] = {TABLE_NAMES, check_name},
	[CHECK_RECORDS] = {TABLE_FILES, check_record},
	[CHECK_SHARES] = {TABLE_SHARES, check_share},
};

static bool gather(void *context, const struct db_key *key, UNUSED struct wire value)
{
	struct checker *checker = context;

	checker->from = *key;
	if (checker->count < BATCH)
		checker->keys[checker->count] = *key;
	return ++checker->count <= BATCH;
}

static int check_batch(struct checker *checker)
{
	checker->count = 0;

	int error = db_scan(checker->store->db, checker->from,
			    key_of(tables[checker->check].table, UINT64_MAX), gather, checker);

	for (size_t i = 0; !error && i < min(checker->count, (size_t)BATCH); i++) {
		checker->task->patience = patience_of(checker->task->group);
		error = tables[checker->check].check(checker, &checker->keys[i]);
	}
	return error ?: checker->count > BATCH ? 0 : STREAM_ENDED;
}

static int step(struct stream *stream, struct task *asker)
{
	struct checker *checker = container_of(stream, struct checker, stream);
	struct task task = task_of_server(asker->group);

	checker->task = &task;

	int result = task.map != checker->map	      ? -EREMCHG
		     : checker->check == CHECK_ROOT   ? check_root(checker) ?: STREAM_ENDED
		     : checker->check == CHECK_PIECES ? check_shelf(checker)
						      : check_batch(checker);

	checker->task = NULL;
	if (result == -EREMCHG || result == -EIO)
		report_trouble(
			stream, result, NULL,
			result == -EIO
				? "the check is incomplete, since a server is down or damaged"
				: "the check is incomplete, since the group has changed");
	return result == -EREMCHG || result == -EIO ? STREAM_ENDED : result;
}

static void free_checker(struct stream *stream)
{
	free(stream);
}

int check_start(struct task *task, struct wire given, struct stream **stream)
{
	uint32_t check = wire_get32(&given), repairs = wire_get32(&given);

	if (!wire_finished(&given) || check >= CHECK_LIMIT)
		return -EINVAL;
	if (!task->call->is_administrator)
		return -EPERM;
	if (task->map->phase || !store_is_member(&task->group->store))
		return task->map->phase ? -EINPROGRESS : -EMEDIUMTYPE;

	struct checker *checker = must_realloc(NULL, sizeof(*checker));

	*checker = (struct checker){{.step = step, .free = free_checker},
				    task->map,
				    &task->group->store,
				    .check = check,
				    .repairs = repairs,
				    .from = key_of(tables[check].table, 0)};
	*stream = &checker->stream;
	return 0;
}

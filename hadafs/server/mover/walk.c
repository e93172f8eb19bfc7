/* From each folder's two listings to what is to be done. */
#include "hadafs/server/mover/excludes.h"
#include "hadafs/server/mover/likeness.h"
#include "hadafs/server/mover/run.h"

void open_up(struct run *run, struct file_ref directory, const struct attr *attr)
{
	uid_t user = run->sides.to.user.uid;

	if (user && user == attr->uid && (~attr->mode & S_IRWXU) &&
	    !stage_has(run->stage, STAGING_DRY_RUN))
		attr_write(&run->sides.to, directory, &(struct attr){.mode = attr->mode | S_IRWXU},
			   SET_MODE);
}

static struct folder *add_folder(struct run *run, struct file_ref to, char *relative)
{
	struct folder *folder = must_realloc(NULL, sizeof(*folder));

	*folder = (struct folder){.to = to, .relative = relative};
	*APPEND(run->folders, run->folder_count) = folder;
	return folder;
}

/* A move must not remove a file whose copy is in a directory that a crash could undo. */
int make_directory(struct run *run, struct file_ref parent, const char *name, uint32_t mode,
		   struct attr *made)
{
	struct side *to = &run->sides.to;
	struct request request = {OP_MAKE, .file = parent, .name = name,
				  .attr.mode = S_IFDIR | mode};
	struct reply reply = {0};
	int error = stage_has(run->stage, STAGING_DRY_RUN) ? 0 : side_call(to, request, &reply);

	*made = reply.attr;
	if (error == -EEXIST)
		return side_look_up(to, parent, name, made) ?: S_ISDIR(made->mode) ? 0 : error;
	if (!error && made->mode && !to->is_hadafs &&
	    (stage_has(run->stage, STAGING_MOVE) || !run->folder_count))
		error = side_sync_directory(to, parent);
	return error;
}

static struct folder *enter(struct run *run, struct folder *parent, const struct subject *source)
{
	struct side *to = &run->sides.to;
	const char *name = source->name;
	AUTO_FREE char *path = path_join(parent->to.path, name);
	struct attr attr = {0};
	int error = parent->is_new ? -ENOENT : side_look_up(to, parent->to, name, &attr);
	bool is_new = error == -ENOENT || (!error && !S_ISDIR(attr.mode));

	if (strlen(path) >= PATH_MAX ||
	    strlen(source->directory.path) + strlen(name) + 1 >= PATH_MAX) {
		source_fails(run, source->directory.path, name, -ENAMETOOLONG);
		return NULL;
	}
	if (is_new && !error && !stage_has(run->stage, STAGING_DRY_RUN))
		error = side_remove(to, parent->to, name, attr.mode);
	if (is_new && (!error || error == -ENOENT))
		error = make_directory(run, parent->to, name, S_IRWXU, &attr);
	if (destination_fails(run, path, "", error))
		return NULL;
	if (is_new)
		run_note(run, NOTE_COPY, path, "/");

	struct folder *folder = add_folder(run, (struct file_ref){attr.id, must_strdup(path)},
					   path_join(parent->relative, name));

	/* A directory's own ctime tells that it was renamed. */
	folder->is_new = is_new;
	folder->is_fresh =
		is_new || parent->is_fresh || source->attr.ctime.tv_sec >= run->memory->since;
	folder->is_touched = folder->is_fresh || (~attr.mode & S_IRWXU);
	parent->is_touched |= is_new;
	if (!is_new)
		open_up(run, folder->to, &attr);
	return folder;
}

static bool may_have_changed(const struct run *run, const struct folder *folder,
			     const struct subject *source)
{
	const struct memory *memory = run->memory;

	return folder->is_fresh || source->attr.ctime.tv_sec >= memory->since ||
	       source->attr.nlink > 1 ||
	       (memory->open_count &&
		bsearch(&source->attr.id.ino, memory->open, memory->open_count, sizeof(uint64_t),
			compare_numbers));
}

/* Says whether it is the file's first name. */
static bool add_name(struct run *run, struct folder *folder, const struct subject *source)
{
	struct linked *linked;

	LOCKED(&run->stage->mover->mutex);
	HASH_FIND(hh, run->linked, &source->attr.id, sizeof(struct file_id), linked);
	if (!linked) {
		linked = must_realloc(NULL, sizeof(*linked));
		*linked = (struct linked){.id = source->attr.id};
		HASH_ADD(hh, run->linked, id, sizeof(linked->id), linked);
	}
	transfers_add(&linked->names, folder, source);
	run->stage->tally.files += linked->names.count > 1;
	return linked->names.count == 1;
}

void walk_send(struct run *run, struct folder *folder, const struct subject *subject,
	       uint32_t flags)
{
	bool has_links = subject->attr.nlink > 1;

	folder->is_touched = true;
	if (!has_links || add_name(run, folder, subject))
		lanes_add(run, folder, subject, flags | (has_links ? JOB_HAS_LINKS : 0));
}

static bool is_excluded(const struct run *run, const struct folder *folder,
			const struct subject *subject)
{
	if (!run->staging->excludes.count)
		return false;

	AUTO_FREE char *path = path_join(folder->relative, subject->name);

	return excludes_match(&run->staging->excludes, path, S_ISDIR(subject->attr.mode));
}

/* Of those with one name, directories come first, and else the one that was named first. */
static int compare_subjects(const void *left, const void *right)
{
	const struct subject *a = *(struct subject *const *)left,
			     *b = *(struct subject *const *)right;
	int order = strcmp(a->name, b->name) ?: S_ISDIR(b->attr.mode) - S_ISDIR(a->attr.mode);

	return order ?: (a > b) - (a < b);
}

struct sorted {
	struct subject **each;
	size_t count, next;
};

static void sorted_free(struct sorted *sorted)
{
	free(sorted->each);
}

#define AUTO_SORTED(name) __attribute__((cleanup(sorted_free))) struct sorted name = {0}

static void sort(const struct listing *listing, struct sorted *sorted)
{
	for (size_t i = 0; i < listing->count; i++)
		if (!temporary_run(listing->each[i].name))
			*APPEND(sorted->each, sorted->count) = &listing->each[i];
	if (sorted->count)
		qsort(sorted->each, sorted->count, sizeof(struct subject *), compare_subjects);
}

/* A name that was listed before its run was seen to be idle belongs to nobody. */
static void remove_leftovers(struct run *run, struct folder *folder, const struct listing *present)
{
	struct request request = {.flags = MOVE_IS_AT_WORK};
	int is_wanted = 0;

	for (size_t i = 0; i < present->count; i++) {
		uint64_t maker = temporary_run(present->each[i].name) & INT64_MAX;

		if (!maker || stage_has(run->stage, STAGING_DRY_RUN))
			continue;
		if (maker != request.offset) {
			request.offset = maker;
			is_wanted = mover_ask_all(run->stage->mover, request);
		}
		if (!is_wanted)
			side_remove(&run->sides.to, folder->to, present->each[i].name, S_IFREG);
	}
}

static bool deletes_in(const struct run *run, const struct folder *folder)
{
	return stage_has(run->stage, STAGING_DELETE) && folder->from_count;
}

/* Steps up to `name`, or with NULL to the end, and gives the entry of that name if there is one. */
static const struct subject *pass_to(struct run *run, struct folder *folder, struct sorted *present,
				     const char *name)
{
	while (present->next < present->count) {
		const struct subject *entry = present->each[present->next];
		int order = name ? strcmp(entry->name, name) : -1;

		if (order > 0)
			break;
		present->next++;
		if (!order)
			return entry;
		if (deletes_in(run, folder) && !is_excluded(run, folder, entry))
			transfers_add(&run->extraneous, folder, entry);
	}
	return NULL;
}

static void take_file(struct run *run, struct folder *folder, const struct subject *source,
		      const struct subject *there, bool is_listed)
{
	if (there && S_ISDIR(there->attr.mode) && stage_has(run->stage, STAGING_DELETE)) {
		transfers_add(&run->extraneous, folder, there);
		transfers_add(&run->blocked, folder, source);
	} else if (may_have_changed(run, folder, source)) {
		walk_send(run, folder, source, is_listed && !there ? JOB_IS_NEW : 0);
	}
}

/* Says whether `present` is all that the destination has. */
static bool list_destination(struct run *run, struct folder *folder, struct listing *present)
{
	if (folder->is_new || run->memory->since)
		return folder->is_new;

	int error = listing_read(&run->sides.to, folder->to, false, present);

	if (deletes_in(run, folder))
		destination_fails(run, folder->to.path, "", error);
	remove_leftovers(run, folder, present);
	return !error;
}

static void list_sources(struct run *run, struct folder *folder, struct listing *wanted)
{
	struct side *from = &run->sides.from;

	for (size_t i = 0; i < folder->from_count; i++) {
		int error = i ? 0 : side_describe(from, folder->from[0], &folder->attr);

		source_fails(run, folder->from[i].path, "",
			     error ?: listing_read(from, folder->from[i], true, wanted));
	}
	folder->is_touched |= folder->attr.ctime.tv_sec >= run->memory->since;
}

static void add_origin(struct folder *folder, const struct subject *directory)
{
	const char *name = directory->facts & FACT_ROOT ? "" : directory->name;

	*APPEND(folder->from, folder->from_count) =
		(struct file_ref){directory->attr.id, path_join(directory->directory.path, name)};
}

/* Were only the first of two files with one name moved, a second run would write over it. */
static void refuse_namesakes(const struct sorted *sources)
{
	struct subject **each = sources->each;

	for (size_t first = 0, end = 0; first < sources->count; first = end) {
		bool differ = false;

		while (end < sources->count && strcmp(each[end]->name, each[first]->name) == 0)
			differ |= !file_id_equal(each[end++]->attr.id, each[first]->attr.id);
		for (size_t i = first; differ && i < end; i++)
			if (!each[i]->error && !S_ISDIR(each[i]->attr.mode))
				each[i]->error = -ENAME_SHARED;
	}
}

/* `wanted` may have entries already. */
static void walk_folder(struct run *run, struct folder *folder, struct listing *wanted)
{
	AUTO_LISTING(present);
	AUTO_SORTED(sources);
	AUTO_SORTED(others);
	struct folder *child = NULL;
	const char *last = "";

	list_sources(run, folder, wanted);

	bool is_listed = list_destination(run, folder, &present);

	sort(wanted, &sources);
	sort(&present, &others);
	if (stage_has(run->stage, STAGING_MOVE))
		refuse_namesakes(&sources);
	for (size_t i = 0; i < sources.count && !stage_must_end(run->stage); i++) {
		const struct subject *source = sources.each[i];

		if (is_excluded(run, folder, source))
			continue;

		bool is_first = strcmp(source->name, last) != 0;
		const struct subject *there =
			pass_to(run, folder, &others, new_name_of(run, source));

		if (source_fails(run, source->directory.path, source->name, source->error))
			continue;
		last = source->name;
		if (is_first)
			child = S_ISDIR(source->attr.mode) ? enter(run, folder, source) : NULL;
		if (child && S_ISDIR(source->attr.mode))
			add_origin(child, source);
		else if (is_first && !S_ISDIR(source->attr.mode))
			take_file(run, folder, source, there, is_listed);
	}
	pass_to(run, folder, &others, NULL);
}

static void set_phase(struct run *run, enum walk_phase phase)
{
	LOCKED(&run->stage->mover->mutex);
	run->stage->tally.phase = phase;
	pthread_cond_broadcast(&run->stage->mover->changed);
}

bool walk(struct run *run)
{
	const struct texts *sources = &run->staging->sources;
	struct folder top = {.is_fresh = !run->memory->since, .is_touched = true};
	AUTO_LISTING(entries);

	for (uint32_t i = 0; i < sources->count; i++)
		find_source(run, sources->each[i], &top, &entries);

	bool can_begin = (top.from_count || entries.count) &&
			 !destination_fails(run, run->staging->destination, "",
					    find_destination(run, &top, &entries));

	top.relative = must_strdup("");
	top.is_fresh |= top.is_new || (top.from_count && top.from->id.ino != run->memory->top);
	top.is_touched = can_begin;
	run->next_memory.top = top.from_count ? top.from->id.ino : 0;
	*add_folder(run, top.to, NULL) = top;
	if (!can_begin)
		return false;
	set_phase(run, WALK_COUNTING);
	walk_folder(run, run->folders[0], &entries);
	for (size_t i = 1; i < run->folder_count && !stage_must_end(run->stage); i++) {
		AUTO_LISTING(wanted);

		walk_folder(run, run->folders[i], &wanted);
	}
	set_phase(run, WALK_COUNTED);
	return true;
}

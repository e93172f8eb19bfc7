/* What a run does once the files have been copied. */
#include "hadafs/server/mover/excludes.h"
#include "hadafs/server/mover/likeness.h"
#include "hadafs/server/mover/run.h"

static void count(struct run *run, uint64_t *counter)
{
	LOCKED(&run->stage->mover->mutex);
	++*counter;
}

/* Says whether it is gone. What is excluded stays, and so do the directories that it is in. */
static bool delete_entry(struct run *run, const struct subject *entry, const char *parent);

static bool delete_contents(struct run *run, const struct subject *entry, const char *relative)
{
	struct side *to = &run->sides.to;
	AUTO_FREE char *path = path_join(entry->directory.path, entry->name);
	AUTO_LISTING(inside);
	struct attr attr = {0};
	int error = strlen(path) >= PATH_MAX
			    ? -ENAMETOOLONG
			    : side_look_up(to, entry->directory, entry->name, &attr);
	bool is_empty = true;

	if (destination_fails(run, path, "", error))
		return false;

	struct file_ref directory = {attr.id, path};

	open_up(run, directory, &attr);
	if (destination_fails(run, path, "", listing_read(to, directory, false, &inside)))
		return false;
	for (size_t i = 0; i < inside.count; i++)
		is_empty &= delete_entry(run, &inside.each[i], relative);
	return is_empty;
}

static bool delete_entry(struct run *run, const struct subject *entry, const char *parent)
{
	AUTO_FREE char *relative = path_join(parent, entry->name);
	bool is_directory = S_ISDIR(entry->attr.mode);

	if (stage_must_end(run->stage) ||
	    excludes_match(&run->staging->excludes, relative, is_directory) ||
	    (is_directory && !delete_contents(run, entry, relative)))
		return false;

	int error = stage_has(run->stage, STAGING_DRY_RUN)
			    ? 0
			    : side_remove(&run->sides.to, entry->directory, entry->name,
					  entry->attr.mode);

	if (error != -ENOENT && destination_fails(run, entry->directory.path, entry->name, error))
		return false;
	run_note(run, NOTE_DELETE, entry->directory.path, entry->name);
	count(run, &run->stage->tally.deleted);
	return true;
}

void delete_extraneous(struct run *run)
{
	for (size_t i = 0; i < run->extraneous.count; i++)
		delete_entry(run, &run->extraneous.each[i].subject,
			     run->extraneous.each[i].folder->relative);
}

static int make_link(struct run *run, struct file_ref file, const struct transfer *link)
{
	struct side *to = &run->sides.to;
	struct file_ref directory = link->folder->to;
	const char *name = link->subject.name;
	struct request request = {OP_LINK, .file = file, .other_file = directory,
				  .other_name = name};
	struct attr present = {0};
	int error = directory.id.ino ? side_look_up(to, directory, name, &present) : -ENOENT;

	if (!error && file_id_equal(present.id, file.id))
		return 0;
	if (stage_has(run->stage, STAGING_DRY_RUN)) {
		error = 0;
	} else if (error) {
		error = side_call(to, request, NULL);
	} else {
		struct temporary temporary = temporary_for(to, run->id, directory, name);

		request.other_name = temporary.text;
		error = side_call(to, request, NULL)
				?: temporary_publish(to, directory, temporary.text, name);
		if (error)
			side_remove(to, directory, temporary.text, S_IFREG);
	}
	if (error)
		return error;
	run_note(run, NOTE_COPY, directory.path, name);
	count(run, &run->stage->tally.files_copied);
	return 0;
}

/* The copy was checked when it was made, so it is good for as long as it is like the source. */
static int remove_name(struct run *run, struct subject *source, const struct attr *copy)
{
	struct file_id id = source->attr.id;

	subjects_examine(&run->sides.from, source, 1);
	subject_await_writers(&run->sides.from, source, clock_now(), &run->stage->is_cancelled);
	if (source->error)
		return source->error;
	if (source->facts & (FACT_WRITERS | FACT_UNSURE))
		return -ESOURCE_OPEN;
	if (!file_id_equal(id, source->attr.id) || source->attr.size != copy->size ||
	    !time_equal(source->attr.mtime, copy->mtime))
		return -ESOURCE_CHANGED;
	return side_remove(&run->sides.from, source->directory, source->name, S_IFREG);
}

static void remove_names(struct run *run, struct transfers *names, const struct attr *copy)
{
	struct side *to = &run->sides.to;
	int error = 0;

	for (size_t i = 1; !error && i < names->count; i++)
		error = side_sync_directory(to, names->each[i].folder->to);
	if (destination_fails(run, names->each->folder->to.path, "", error ?: side_settle(to)))
		return;
	for (size_t i = 0; i < names->count; i++) {
		struct subject *source = &names->each[i].subject;

		source_fails(run, source->directory.path, source->name,
			     remove_name(run, source, copy));
	}
}

static void link_names(struct run *run, struct linked *linked)
{
	struct transfer *first = linked->names.each;
	const char *name = new_name_of(run, &first->subject);
	AUTO_FREE char *path = path_join(first->folder->to.path, name);
	bool is_dry = stage_has(run->stage, STAGING_DRY_RUN);
	struct attr copy = {0};
	int lack = linked->has_arrived
			   ? side_look_up(&run->sides.to, first->folder->to, name, &copy)
			   : -ELINK_FAILED;
	bool is_whole = !lack;

	if (lack == -ELINK_FAILED && run->staging->kind == STAGING_DRAIN)
		return;
	if (is_dry && linked->has_arrived)
		lack = 0;
	for (struct transfer *link = first + 1; link < first + linked->names.count; link++) {
		int error = lack ?: make_link(run, (struct file_ref){copy.id, path}, link);

		is_whole &=
			!destination_fails(run, link->folder->to.path, link->subject.name, error);
		count(run, &run->stage->tally.files_done);
	}
	if (is_whole && !is_dry && stage_has(run->stage, STAGING_MOVE))
		remove_names(run, &linked->names, &copy);
}

void make_links(struct run *run)
{
	for (struct linked *each = run->linked; each && !stage_must_end(run->stage);
	     each = each->hh.next)
		link_names(run, each);
}

static int finish_folder(struct run *run, const struct folder *folder)
{
	struct side *to = &run->sides.to;
	struct attr present;
	AUTO_BUFFER(wanted);
	AUTO_BUFFER(xattrs);

	if (!folder->attr.mode)
		return 0;

	bool has_xattrs = !source_fails(run, folder->from->path, "",
					xattrs_read(&run->sides.from, folder->from[0], &wanted));
	int error = side_describe(to, folder->to, &present);

	if (!error && has_xattrs)
		error = (folder->is_new ? 0 : xattrs_read(to, folder->to, &xattrs))
				?: xattrs_write(to, folder->to, &wanted, &xattrs);

	int unset = present.mode ? attr_write(to, folder->to, &folder->attr,
					      attr_differences(to, &folder->attr, &present))
				 : 0;

	return error ?: unset;
}

/* The deepest come first, since a mode may close a directory. */
void finish_folders(struct run *run)
{
	struct side *to = &run->sides.to;

	if (stage_has(run->stage, STAGING_DRY_RUN))
		return;
	for (size_t i = run->folder_count; i-- && !stage_must_end(run->stage);) {
		const struct folder *folder = run->folders[i];

		if (folder->is_touched)
			destination_fails(run, folder->to.path, "",
					  finish_folder(run, folder)
						  ?: side_sync_directory(to, folder->to));
	}
	destination_fails(run, run->staging->destination, "", side_settle(to));
}

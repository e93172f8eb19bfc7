/* From the paths that the user gave to the top folder of a run. */
#include "hadafs/server/mover/run.h"

static const char *root_of(const struct run *run, const struct side *side)
{
	return side->is_hadafs ? run->staging->hadafs_root : run->staging->global_root;
}

void find_source(struct run *run, const char *path, struct folder *top, struct listing *entries)
{
	struct side *from = &run->sides.from;
	const char *root_name = basename(root_of(run, from));
	struct spot spot;
	struct attr attr;
	int error = spot_find(from, root_of(run, from), path, false, &spot);

	if (!error && !*path && *root_name) {
		struct subject *root =
			listing_add(entries, (struct file_ref){spot.directory_id, ""}, root_name);

		root->attr = (struct attr){.id = spot.directory_id, .mode = S_IFDIR};
		root->facts = FACT_ROOT;
		return;
	}
	if (!error && !spot.name[0]) {
		*APPEND(top->from, top->from_count) =
			(struct file_ref){spot.directory_id, must_strdup(spot.directory)};
		return;
	}
	error = error ?: side_look_up(from, spot_directory(&spot), spot.name, &attr);
	if (!error && *path && path[strlen(path) - 1] == '/')
		error = -ENOTDIR;
	if (error == -ENOENT && run->stage->is_resumed && stage_has(run->stage, STAGING_MOVE))
		return;
	if (source_fails(run, path, "", error))
		return;

	char *parent = *APPEND(run->parents, run->parent_count) = must_strdup(spot.directory);

	subjects_examine(
		from, listing_add(entries, (struct file_ref){spot.directory_id, parent}, spot.name),
		1);
}

int find_destination(struct run *run, struct folder *top, const struct listing *entries)
{
	struct side *to = &run->sides.to;
	struct spot *spot = &run->destination;
	const char *path = run->staging->destination;
	struct attr attr = {0};
	int error = spot_find(to, root_of(run, to), path, true, spot);

	if (error)
		return error;
	if (spot->name[0] && run->staging->sources.count == 1 &&
	    !stage_has(run->stage, STAGING_LACKS_SOURCE) && entries->count &&
	    !S_ISDIR(entries->each->attr.mode) && path[strlen(path) - 1] != '/')
		run->new_name = spot->name;
	top->is_new = spot->name[0] && !run->new_name;
	top->to.path = path_join(spot->directory, top->is_new ? spot->name : "");
	if (!top->is_new)
		error = side_describe(to, spot_directory(spot), &attr);
	else if (side_look_up(to, spot_directory(spot), spot->name, &attr) == 0 &&
		 !S_ISDIR(attr.mode))
		error = -ENOTDIR;
	else
		error = make_directory(
			run, spot_directory(spot), spot->name,
			top->from_count ? S_IRWXU : (ACCESSPERMS & ~run->staging->umask) | S_IRWXU,
			&attr);
	top->to.id = attr.id;
	if (!error && top->is_new)
		run_note(run, NOTE_COPY, top->to.path, "/");
	else if (!error && top->from_count)
		open_up(run, top->to, &attr);
	return error;
}

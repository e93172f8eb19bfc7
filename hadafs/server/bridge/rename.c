/* A name is keyed by its directory's id, so renaming moves one name whatever lies below it. */
#include <stdio.h>

#include "hadafs/server/bridge/bridge.h"

#define DEPTH_MAX 16384

struct side {
	struct place place;
	struct found file; /* with inode number 0 if there is none */
};

static int find_side(struct task *task, const struct file_ref *ref, const char *path,
		     struct side *side)
{
	int error = find_place(task, ref, path, &side->place);

	if (error)
		return error;
	error = find_at(task, &side->place, &side->file);
	if (error == -ENOENT)
		side->file = (struct found){0};
	return error == -ENOENT ? 0 : error;
}

/*
 * A directory must not end up below itself. The plan pins each ancestor of its new place, so two
 * moves that would together close a loop can't both happen, and no others wait for each other.
 */
static int pin_ancestors(struct task *task, struct plan *plan, uint64_t moved, uint64_t ino)
{
	struct found ancestor;

	for (unsigned depth = 0; ino != ROOT_ID.ino; depth++, ino = ancestor.summary.parent) {
		int error = ino == moved ? -EINVAL : find_afresh(task, ino, &ancestor);

		if (!error && depth == DEPTH_MAX)
			return -ENAMETOOLONG;
		if (error == -ESTALE || (!error && !ancestor.summary.attr.nlink))
			return depth ? -ERESTART : -ENOENT;
		if (error)
			return error;
		plan_add(plan, (struct step){STEP_PIN, ancestor.home, .file = ino,
					     .name.directory = ancestor.summary.parent});
	}
	return 0;
}

static int plan_move(struct task *task, struct plan *plan, const struct side *from,
		     const struct side *to)
{
	const struct found *file = &from->file;
	uint64_t new_parent = to->place.name.directory;

	/* Its content is counted where it was made. */
	if (from->place.directory.summary.quota != to->place.directory.summary.quota)
		return -EXDEV;
	plan_add(plan, (struct step){STEP_MOVE, file->home, .file = ino_of(file),
				     .name = from->place.name, .new_name = to->place.name});
	if (!is_directory(file) || new_parent == from->place.name.directory)
		return 0;
	return pin_ancestors(task, plan, ino_of(file), new_parent)
		       ?: check_access(task, &file->summary.attr, W_OK);
}

static int check_side(const struct task *task, const struct side *side)
{
	const struct attr *directory = &side->place.directory.summary.attr;

	return ino_of(&side->file) ? check_removal(task, directory, &side->file.summary.attr)
				   : check_access(task, directory, W_OK);
}

static void plan_name(struct plan *plan, const struct side *side, struct target target)
{
	plan_add(plan, (struct step){STEP_NAME, side->place.keeper, .file = ino_of(&side->file),
				     .name = side->place.name, .target = target});
}

static int plan_rename(struct task *task, struct plan *plan, const struct side *from,
		       const struct side *to)
{
	bool exchanges = task->request->flags & RENAME_EXCHANGE;
	int error = check_side(task, from) ?: check_side(task, to) ?: plan_move(task, plan, from, to);

	if (error)
		return error;
	plan_name(plan, from, exchanges ? target_of(&to->file) : (struct target){0});
	plan_name(plan, to, target_of(&from->file));
	if (exchanges)
		return plan_move(task, plan, to, from);
	if (!ino_of(&to->file))
		return 0;
	if (is_directory(&from->file) != is_directory(&to->file))
		return is_directory(&to->file) ? -EISDIR : -ENOTDIR;
	plan_loss(task, plan, &to->file, to->place.name, MOVE_REPLACED);
	return 0;
}

int bridge_rename(struct task *task)
{
	const struct request *request = task->request;
	uint32_t flags = request->flags;
	struct side from, to;
	AUTO_PLAN(plan);

	if (flags && flags != RENAME_NOREPLACE && flags != RENAME_EXCHANGE)
		return -EINVAL;

	int error = find_side(task, &request->file, request->name, &from)
			    ?: find_side(task, &request->other_file, request->other_name, &to);

	if (error)
		return error;
	if (!ino_of(&from.file) || (flags == RENAME_EXCHANGE && !ino_of(&to.file)))
		return -ENOENT;
	if (flags == RENAME_NOREPLACE && ino_of(&to.file))
		return -EEXIST;
	if (ino_of(&from.file) == ino_of(&to.file))
		return 0;
	error = plan_rename(task, &plan, &from, &to) ?: task_run(task, &plan);
	if (error)
		return error == -EEXIST ? -ERESTART : error;
	announce(task, &from.file);
	announce(task, &to.file);
	task->reply->attr = from.file.summary.attr;
	task->reply->displaced = to.file.summary.attr;
	describe_directory(task, &from.place.directory);
	return 0;
}

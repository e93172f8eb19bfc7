/* ORDER_ERASE: removes a tree's files as a walk finds them, and then its directories. */
#include "hadafs/server/query/orders.h"
#include "hadafs/server/query/walk.h"

#define BATCH 256

struct erasure {
	struct walk walk;
	struct found parent; /* of the top */
	const char *name;
	bool has_walked;
	struct branches directories; /* by number */

	/* Files whose name and record are all at one member, which removes them together. */
	size_t count;
	struct victim {
		const struct branch *branch;
		const char *name;
		uint64_t file;
	} victims[BATCH];
	unsigned member;
};

static int try_removing(struct task *task, struct place *place, uint64_t ino)
{
	struct found file;
	int error = find_keeper(task, place) ?: find_at(task, place, &file);

	if (error || ino_of(&file) != ino)
		return error == -ENOENT ? 0 : error;
	return check_removal(task, &place->directory.summary.attr, &file.summary.attr)
		       ?: remove_at(task, place, &file);
}

static int remove_one(struct task *task, const struct found *directory, const char *name,
		      uint64_t ino)
{
	struct place place = {*directory, .name = {ino_of(directory), name}};
	int error;

	task_renew(task);
	do
		error = task_review(task, try_removing(task, &place, ino));
	while (error == -ERESTART);
	return error;
}

static void remove_file(struct erasure *erasure, struct task *task, const struct victim *victim)
{
	int error = remove_one(task, &victim->branch->file, victim->name, victim->file);
	AUTO_FREE char *path = error ? path_join(victim->branch->path, victim->name) : NULL;

	if (error)
		walk_trouble(&erasure->walk, error, path, strerror(-error));
}

static void on_pause(struct walk *walk, struct task *task)
{
	struct erasure *erasure = container_of(walk, struct erasure, walk);
	struct victim *each, *end = erasure->victims + erasure->count;
	AUTO_PLAN(plan);

	for (each = erasure->victims; each < end; each++) {
		struct name name = {ino_of(&each->branch->file), each->name};

		plan_add(&plan, (struct step){STEP_NAME, erasure->member, .file = each->file,
					      .name = name});
		plan_add(&plan, (struct step){STEP_MOVE, erasure->member, .file = each->file,
					      .name = name});
	}
	task_renew(task);
	if (erasure->count && task_run(task, &plan))
		for (each = erasure->victims; each < end; each++)
			remove_file(erasure, task, each);
	erasure->count = 0;
}

static void on_file(struct walk *walk, struct task *task, const struct branch *branch,
		    const char *name, struct found *file)
{
	struct erasure *erasure = container_of(walk, struct erasure, walk);
	struct victim victim = {branch, name, ino_of(file)};

	if (file->summary.attr.nlink != 1 ||
	    file->home != keeper_of(task->group, (struct name){ino_of(&branch->file), name}) ||
	    check_removal(task, &branch->file.summary.attr, &file->summary.attr)) {
		remove_file(erasure, task, &victim);
		return;
	}
	if (erasure->count == BATCH || (erasure->count && erasure->member != file->home))
		on_pause(walk, task);
	erasure->member = file->home;
	erasure->victims[erasure->count++] = victim;
}

static void on_directory(struct walk *walk, UNUSED struct task *task, const struct branch *branch)
{
	struct branch copy = *branch;

	copy.path = must_copy(branch->path, strlen(branch->path) + 1);
	branches_add(&container_of(walk, struct erasure, walk)->directories, &copy);
}

static int step(struct stream *stream, struct task *task)
{
	struct erasure *erasure = container_of(stream, struct erasure, walk.stream);
	struct branches *directories = &erasure->directories;

	if (!erasure->has_walked) {
		erasure->has_walked = walk_step(&erasure->walk, task);
		return 0;
	}
	if (!directories->count)
		return STREAM_ENDED;

	const struct branch *last = &directories->each[--directories->count];
	AUTO_FREE char *path = last->path;
	int error = last->depth ? remove_one(task, &directories->each[last->parent].file,
					     basename(path), ino_of(&last->file))
				: remove_one(task, &erasure->parent, erasure->name,
					     ino_of(&last->file));

	/* What is left in it has been named. */
	if (error && !(error == -ENOTEMPTY && erasure->walk.has_had_trouble))
		walk_trouble(&erasure->walk, error, path, strerror(-error));
	return error == -EIO ? STREAM_ENDED : 0;
}

static void free_erasure(struct stream *stream)
{
	struct erasure *erasure = container_of(stream, struct erasure, walk.stream);

	walk_free(&erasure->walk);
	branches_free(&erasure->directories);
	free(erasure);
}

/* It is given the directory's path from the root, and what to call it. */
static int prepare(struct erasure *erasure, struct task *task, struct wire given)
{
	struct query *query = &erasure->walk.query;
	const char *name = wire_get_string(&given);
	struct place place;
	struct found top;

	query->path = wire_get_string(&given);
	query->greatest_depth = UINT32_MAX;
	if (!wire_finished(&given) || !name || !query->path || strlen(query->path) >= PATH_MAX)
		return -EINVAL;

	int error = find_place(task, &(struct file_ref){.path = ""}, name, &place)
			    ?: find_at(task, &place, &top);

	if (error || !is_directory(&top))
		return error ?: -ENOTDIR;
	erasure->parent = place.directory;
	erasure->name = place.name.text;
	return filter_add(&query->filter, (struct term){.kind = TERM_ACTION})
		       ?: walk_start(&erasure->walk, task, &top);
}

int erase_start(struct task *task, struct wire given, struct stream **stream)
{
	static const struct walk_visitor visitor = {on_directory, on_file, .pause = on_pause};
	struct erasure *erasure = must_realloc(NULL, sizeof(*erasure));
	size_t size = wire_left(&given);

	*erasure = (struct erasure){.walk = {{.step = step, .free = free_erasure},
					     &visitor,
					     .texts = must_copy(given.at, size)}};

	int error = prepare(erasure, task, wire_over(erasure->walk.texts, size));

	if (error)
		stream_free(&erasure->walk.stream);
	else
		*stream = &erasure->walk.stream;
	return error;
}

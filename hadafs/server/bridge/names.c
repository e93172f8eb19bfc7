/*
 * Making and removing names. A new file's home is its name's keeper, so that making, finding and
 * removing it each take one member. Only its content goes elsewhere.
 */
#include "hadafs/server/bridge/bridge.h"

int bridge_lookup(struct task *task)
{
	struct place place;
	struct found file;
	int error = find_place(task, &task->request->file, task->request->name, &place);

	return error ?: find_at(task, &place, &file) ?: describe(task, &file, &task->reply->attr);
}

/* Lists the members that new content should go to, and returns how many. */
static size_t list_healthy(struct task *task, uint16_t members[GROUP_MEMBERS_MAX])
{
	size_t count = map_list_open(task->map, members), healthy = 0;

	for (size_t i = 0; i < count; i++)
		if (!task->bridge->is_ailing[members[i]])
			members[healthy++] = members[i];
	return healthy ?: count;
}

static void lay_out(struct task *task, struct summary *summary)
{
	uint16_t members[GROUP_MEMBERS_MAX];

	summary->stripe_count = 1;
	if (!summary->stripe_size) {
		summary->stripes[0] = (uint16_t)choose_for_content(task);
		if (!task->bridge->is_ailing[summary->stripes[0]])
			return;
	}

	size_t count = list_healthy(task, members);

	if (!summary->stripe_size && (!count || task->bridge->is_ailing[members[0]]))
		return;

	/* Small files have only a first stripe. */
	if (summary->stripe_size)
		summary->stripe_count = (uint32_t)min(count, (size_t)STRIPES_MAX);
	for (uint32_t i = 0; i < summary->stripe_count; i++)
		summary->stripes[i] = members[(summary->attr.id.stamp / 2 + i) % count];
}

struct summary new_summary(struct task *task, const struct found *parent, uint32_t type)
{
	const struct request *request = task->request;
	const struct attr *directory = &parent->summary.attr;
	bool inherits_group = directory->mode & S_ISGID;
	bool is_device = type == S_IFCHR || type == S_IFBLK;
	struct timespec now = file_time_now();
	struct summary summary = {
		.attr = {.id = store_new_file_id(&task->group->store),
			 .mode = type | (request->attr.mode & ALLPERMS & ~request->umask),
			 .nlink = 1,
			 .uid = task->caller->uid,
			 .gid = inherits_group ? directory->gid : task->caller->gid,
			 .rdev = is_device ? request->attr.rdev : 0,
			 .atime = now,
			 .mtime = now,
			 .ctime = now},
		.flags = parent->summary.flags & FILE_COUNTED,
		.quota = parent->summary.quota,
	};
	struct attr *attr = &summary.attr;

	if (type == S_IFDIR || type == S_IFREG)
		summary.stripe_size = parent->summary.stripe_size;
	if (type == S_IFDIR) {
		attr->mode &= ~(uint32_t)(S_ISUID | S_ISGID);
		attr->mode |= directory->mode & S_ISGID;
		summary.parent = directory->id.ino;
	} else if (type == S_IFLNK) {
		attr->mode |= ACCESSPERMS;
		attr->size = strlen(request->target);
	} else if ((attr->mode & S_IXGRP) && !is_root(task) && !is_in_group(task, attr->gid)) {
		attr->mode &= ~(uint32_t)S_ISGID;
	}
	if (type == S_IFREG)
		lay_out(task, &summary);
	return summary;
}

/* That the name is taken comes before any other reason. */
static int check_room_at(struct task *task, const struct place *place)
{
	struct found taken;

	if (!check_access(task, &place->directory.summary.attr, W_OK))
		return 0;

	int error = find_at(task, place, &taken);

	return !error ? -EEXIST : error == -ENOENT ? -EACCES : error;
}

static void plan_name(struct plan *plan, const struct place *place, const struct found *file)
{
	plan_add(plan, (struct step){STEP_NAME, place->keeper, .name = place->name,
				     .target = target_of(file)});
}

int create_at(struct task *task, const struct place *place, const struct summary *summary,
	      struct found *file)
{
	AUTO_PLAN(plan);

	*file = (struct found){*summary, place->keeper};
	plan_name(&plan, place, file);
	plan_add(&plan,
		 (struct step){STEP_CREATE, file->home, .file = ino_of(file), .name = place->name,
			       .summary = file->summary, .link = task->request->target});

	/* Other members will have names in it, which must not outlast it. */
	plan.is_durable = is_directory(file) && task->map->count > 1;

	int error = task_run(task, &plan);

	if (!error)
		note_home(task->bridge, ino_of(file), file->home);
	return error;
}

int make_file(struct task *task, const struct place *place, uint32_t type, struct found *file)
{
	int error = check_room_at(task, place);

	if (error)
		return error;

	struct summary summary = new_summary(task, &place->directory, type);

	error = create_at(task, place, &summary, file);
	if (error)
		return error;
	task->reply->attr = attr_of(&file->summary);
	if (type == S_IFDIR) {
		task->reply->attr.nlink = 2;
		task->reply->attr.size = DIRECTORY_SIZE;
	}
	describe_directory(task, &place->directory);
	return 0;
}

static int check_kind(const struct task *task, uint32_t type)
{
	const char *target = task->request->target;

	switch (type) {
	case S_IFLNK:
		return !*target ? -ENOENT : strlen(target) >= PATH_MAX ? -ENAMETOOLONG : 0;
	case S_IFCHR:
	case S_IFBLK:
		return is_root(task) ? 0 : -EPERM;
	case S_IFDIR:
	case S_IFREG:
	case S_IFIFO:
	case S_IFSOCK:
		return 0;
	default:
		return -EINVAL;
	}
}

int bridge_make(struct task *task)
{
	uint32_t type = (task->request->attr.mode & S_IFMT) ?: S_IFREG;
	struct place place;
	struct found file;
	int error = find_place(task, &task->request->file, task->request->name, &place);

	return error ?: check_kind(task, type) ?: make_file(task, &place, type, &file);
}

/* As Linux's protected_hardlinks has it. */
static int check_linkable(const struct task *task, const struct attr *attr)
{
	bool is_plain = S_ISREG(attr->mode) && !(attr->mode & S_ISUID) &&
			(~attr->mode & (S_ISGID | S_IXGRP));

	if (S_ISDIR(attr->mode))
		return -EPERM;
	return is_owner(task, attr) || (is_plain && !check_access(task, attr, R_OK | W_OK))
		       ? 0
		       : -EPERM;
}

int bridge_link(struct task *task)
{
	const struct request *request = task->request;
	AUTO_PLAN(plan);
	struct place place;
	struct found file;
	int error = find_file(task, &request->file, &file);

	error = error ?: find_place(task, &request->other_file, request->other_name, &place);
	error = error ?: check_room_at(task, &place) ?: check_linkable(task, &file.summary.attr);
	if (error)
		return error;
	if (file.summary.quota != place.directory.summary.quota)
		return -EXDEV;
	plan_name(&plan, &place, &file);
	plan_add(&plan, (struct step){STEP_MOVE, file.home, .file = ino_of(&file),
				      .new_name = place.name});
	error = task_run(task, &plan);
	if (error)
		return error;

	/* The link is made, whatever has happened since. */
	if (find_afresh(task, ino_of(&file), &file) || describe(task, &file, &task->reply->attr))
		task->reply->attr.mode = 0;
	describe_directory(task, &place.directory);
	return 0;
}

void plan_loss(struct task *task, struct plan *plan, const struct found *file, struct name name,
	       uint32_t flags)
{
	plan_add(plan, (struct step){STEP_MOVE, file->home, flags, ino_of(file), .name = name});
	for (uint32_t i = 0; is_directory(file) && i < task->map->count; i++)
		plan_add(plan,
			 (struct step){STEP_SEAL, task->map->members[i], .file = ino_of(file)});
}

int remove_at(struct task *task, const struct place *place, const struct found *file)
{
	AUTO_PLAN(plan);

	plan_add(&plan, (struct step){STEP_NAME, place->keeper, .file = ino_of(file),
				      .name = place->name});
	plan_loss(task, &plan, file, place->name, 0);

	int error = task_run(task, &plan);

	if (!error)
		announce(task, file);
	return error;
}

int bridge_remove(struct task *task)
{
	struct place place;
	struct found file;
	int error = find_place(task, &task->request->file, task->request->name, &place);

	error = error ?: find_at(task, &place, &file);
	error = error ?: check_removal(task, &place.directory.summary.attr, &file.summary.attr);
	if (error)
		return error;
	if (is_directory(&file) != (task->request->op == OP_RMDIR))
		return is_directory(&file) ? -EISDIR : -ENOTDIR;
	error = remove_at(task, &place, &file);
	if (error)
		return error;
	task->reply->attr = file.summary.attr;
	describe_directory(task, &place.directory);
	return 0;
}

/* Owners, modes and times, and the group's space. */
#include "hadafs/server/bridge/bridge.h"
#include "hadafs/server/mesh/answers.h"
#include "hadafs/server/store/membership.h"

#define SET_TIMES (SET_ATIME | SET_MTIME | SET_ATIME_NOW | SET_MTIME_NOW)

/* With less room than this, or than its reserve, a member passes new files on. */
#define COMFORTABLE_ROOM ((int64_t)(64 * MIB))

int bridge_getattr(struct task *task)
{
	struct found file;

	return find_file(task, &task->request->file, &file)
		       ?: describe(task, &file, &task->reply->attr);
}

int set_attributes(struct task *task, const struct found *file, uint32_t flags,
		   const struct summary *values)
{
	AUTO_PLAN(plan);

	plan_add(&plan,
		 (struct step){STEP_SET, file->home, flags, ino_of(file), .summary = *values});

	int error = restart_if_moved(task, file, task_run(task, &plan));

	announce(task, file);
	return error;
}

static int check_change(const struct task *task, const struct attr *attr)
{
	const struct attr *wanted = &task->request->attr;
	uint32_t flags = task->request->flags;
	bool is_touch = (flags & SET_ATIME_NOW) && (flags & SET_MTIME_NOW);
	bool chooses_atime = (flags & SET_ATIME) && !(flags & SET_ATIME_NOW);
	bool changes_owner = (flags & SET_UID) && wanted->uid != attr->uid;
	bool takes_foreign_group =
		(flags & SET_GID) && wanted->gid != attr->gid && !is_in_group(task, wanted->gid);

	if ((flags & SET_MODE) && S_ISLNK(attr->mode))
		return -EOPNOTSUPP;
	if ((flags & SET_SIZE) && !S_ISREG(attr->mode))
		return S_ISDIR(attr->mode) ? -EISDIR : -EINVAL;
	if (!is_root(task) && (changes_owner || takes_foreign_group))
		return -EPERM;
	if (!is_owner(task, attr) && (flags & (SET_MODE | SET_UID | SET_GID)))
		return -EPERM;
	if (!is_owner(task, attr) && (flags & SET_TIMES) && !(flags & SET_SIZE))
		return is_touch ? check_access(task, attr, W_OK) : -EPERM;
	if (!is_owner(task, attr) && (flags & SET_TIMES) &&
	    (chooses_atime || !(flags & SET_MTIME_NOW)))
		return -EPERM;
	return flags & SET_SIZE ? check_access(task, attr, W_OK) : 0;
}

static int truncate_file(struct task *task, const struct found *file)
{
	struct open *open = NULL;
	int error = open_file(task, file, OPEN_WRITE, &open);

	if (error)
		return error;
	error = open_truncate(task, open, task->request->attr.size);
	open_close(task->group, open);
	return error;
}

static int change(struct task *task, struct found *file)
{
	const struct attr *attr = &file->summary.attr;
	struct summary values = {.attr = task->request->attr};
	uint32_t flags = task->request->flags & ~(uint32_t)SET_SIZE;

	/* With no flags this is chown(-1, -1), or a kernel's notice of a write to a set-id file. */
	if (!task->request->flags && !is_owner(task, attr) && check_access(task, attr, W_OK))
		return 0;
	if (!task->request->flags || (flags & (SET_UID | SET_GID)))
		flags |= SET_NO_SET_ID;
	if (!is_root(task) && !is_in_group(task, flags & SET_GID ? values.attr.gid : attr->gid))
		values.attr.mode &= ~(uint32_t)S_ISGID;

	/* The changes so far no longer count. */
	if (flags & (SET_MTIME | SET_MTIME_NOW)) {
		struct summary whole = file->summary;
		int error = complete(task, &whole);

		if (error)
			return error;
		values.floor = whole.floor;
		flags |= SET_FLOOR;
	}
	return flags ? set_attributes(task, file, flags, &values) : 0;
}

int bridge_setattr(struct task *task)
{
	struct found file;
	int error = find_file(task, &task->request->file, &file);

	error = error ?: check_change(task, &file.summary.attr);
	if (!error && (task->request->flags & SET_SIZE))
		error = truncate_file(task, &file) ?: find_afresh(task, ino_of(&file), &file);
	return error ?: change(task, &file) ?: bridge_getattr(task);
}

/* Adds up the members that are there, and returns the one with the most room. */
static unsigned survey_space(struct task *task, struct fs_stats *total)
{
	struct request request = question(ASK_SPACE, 0);
	AUTO_FREE struct survey *all = survey(task->group, NULL, 0, &request, NULL);
	unsigned roomiest = map_choose(task->map, clock_now());
	uint64_t most = 0;

	*total = (struct fs_stats){.block_size = 4096, .name_max = NAME_MAX};
	for (struct answer *answer = all->answers; answer < all->answers + all->count; answer++) {
		struct fs_stats own = {0};

		if (!answer->status)
			code_space((struct codec){&answer->wire, true}, &own);
		total->blocks += own.blocks;
		total->blocks_free += own.blocks_free;
		total->files += own.files;
		total->files_free += own.files_free;
		if (own.blocks_free > most && map_is_open(task->map, answer->member)) {
			most = own.blocks_free;
			roomiest = answer->member;
		}
	}
	total->blocks_available = total->blocks_free;
	return roomiest;
}

int bridge_statfs(struct task *task)
{
	survey_space(task, &task->reply->stats);
	capacity_limit_stats(task, &task->reply->stats);
	return 0;
}

unsigned choose_for_content(struct task *task)
{
	struct bridge *bridge = task->bridge;
	const struct store *store = &task->group->store;
	struct fs_stats total;

	if (map_is_open(task->map, task->group->self) && store_is_member(store) &&
	    (task->map->count == 1 ||
	     store->room >= min(COMFORTABLE_ROOM, (int64_t)store->reserve)))
		return task->group->self;
	if (bridge->overflow_until < clock_now()) {
		bridge->overflow = survey_space(task, &total);
		bridge->overflow_until = clock_now() + 100 * NS_PER_MS;
	}

	unsigned chosen = bridge->overflow;

	return map_is_open(task->map, chosen) ? chosen : map_choose(task->map, clock_now());
}

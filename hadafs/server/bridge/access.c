/* The rights that a file's owner, group and mode give. */
#include "hadafs/server/bridge/bridge.h"

bool is_root(const struct task *task)
{
	return task->caller->uid == 0;
}

bool is_owner(const struct task *task, const struct attr *attr)
{
	return is_root(task) || task->caller->uid == attr->uid;
}

bool is_in_group(const struct task *task, uint32_t gid)
{
	for (uint32_t i = 0; i < task->caller->group_count; i++)
		if (task->caller->groups[i] == gid)
			return true;
	return task->caller->gid == gid;
}

int check_access(const struct task *task, const struct attr *attr, unsigned wanted)
{
	unsigned shift = task->caller->uid == attr->uid ? 6 : is_in_group(task, attr->gid) ? 3 : 0;

	return is_root(task) || (attr->mode >> shift & wanted) == wanted ? 0 : -EACCES;
}

int check_removal(const struct task *task, const struct attr *directory, const struct attr *file)
{
	bool is_barred =
		(directory->mode & S_ISVTX) && !is_owner(task, directory) && !is_owner(task, file);

	return check_access(task, directory, W_OK | X_OK) ?: is_barred ? -EPERM : 0;
}

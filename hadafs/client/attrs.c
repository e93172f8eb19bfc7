/* The calls that read and set a file's attributes by its path. */
#include "hadafs/client/place.h"
#include "lwfs/client/stat.h"

static int stat_path(struct hadafs *fs, const char *path, bool follow, struct stat *status)
{
	struct place place;
	struct attr attr;
	int error =
		place_find(&place, fs, path) ?: place_look_up(&place, follow, LOOKUP_GLANCE, &attr);

	if (!error)
		*status = stat_of(&attr);
	return error;
}

int hadafs_stat(struct hadafs *fs, const char *path, struct stat *status)
{
	return outcome(stat_path(fs, path, true, status));
}

int hadafs_lstat(struct hadafs *fs, const char *path, struct stat *status)
{
	return outcome(stat_path(fs, path, false, status));
}

int hadafs_statvfs(struct hadafs *fs, const char *path, struct statvfs *status)
{
	struct reply reply = {0};
	int error = path_ask(fs, path, true, &(struct request){.op = OP_STATFS}, &reply);

	if (!error)
		*status = statvfs_of(&reply.stats);
	return outcome(error);
}

static int set_attr(struct hadafs *fs, const char *path, int flags, struct request *request)
{
	request->op = OP_SETATTR;
	if (flags & ~AT_SYMLINK_NOFOLLOW)
		return -EINVAL;
	return path_ask(fs, path, !flags, request, &(struct reply){0});
}

int hadafs_chmod(struct hadafs *fs, const char *path, mode_t mode)
{
	struct request request = {.flags = SET_MODE, .attr.mode = mode & ALLPERMS};

	return outcome(set_attr(fs, path, 0, &request));
}

int hadafs_chown(struct hadafs *fs, const char *path, uid_t owner, gid_t group, int flags)
{
	struct request request = {
		.flags = (owner == (uid_t)-1 ? 0 : SET_UID) | (group == (gid_t)-1 ? 0 : SET_GID),
		.attr = {.uid = owner, .gid = group},
	};

	return outcome(set_attr(fs, path, flags, &request));
}

int hadafs_utimens(struct hadafs *fs, const char *path, const struct timespec times[2], int flags)
{
	struct request request = {0};
	int error = request_set_times(&request, times);

	/* With no flag, SETATTR would be a chown. */
	return outcome(error || !request.flags ? error : set_attr(fs, path, flags, &request));
}

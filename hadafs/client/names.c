/* The calls that make, move and remove names. */
#include "hadafs/client/place.h"

/* For a call that makes something other than a directory. */
static int check_new_file(struct place *place)
{
	struct attr attr;

	if (!place->wants_directory)
		return 0;
	place->wants_directory = false;
	return place_look_up(place, false, LOOKUP_GLANCE, &attr) ?: -EEXIST;
}

/* For a call that takes the entry itself: a final slash does not make it follow a link. */
static int check_final_slash(struct place *place)
{
	struct attr attr;

	if (!place->wants_directory)
		return 0;
	place->wants_directory = false;
	return place_look_up(place, false, LOOKUP_GLANCE, &attr)
		       ?: S_ISDIR(attr.mode) ? 0
					     : -ENOTDIR;
}

/* `refusal` is the error for a path that ends in ".", ".." or the root. */
static int find_entry(struct place *place, struct hadafs *fs, const char *path, int refusal)
{
	return place_find(place, fs, path) ?: place->is_entry ? 0 : refusal;
}

int hadafs_mkdir(struct hadafs *fs, const char *path, mode_t mode)
{
	struct place place;
	struct request request = {
		.op = OP_MAKE,
		.attr.mode = S_IFDIR | (mode & (ACCESSPERMS | S_ISVTX)),
		.umask = fs->umask,
	};
	int error = find_entry(&place, fs, path, -EEXIST);

	return outcome(error ?: place_ask(&place, &request, &(struct reply){0}));
}

int hadafs_symlink(struct hadafs *fs, const char *target, const char *path)
{
	struct request request = {.op = OP_MAKE, .attr.mode = S_IFLNK | 0777, .target = target};
	size_t length = strnlen(target, PATH_MAX);
	struct place place;

	if (length == 0 || length == PATH_MAX)
		return outcome(length ? -ENAMETOOLONG : -ENOENT);

	int error = find_entry(&place, fs, path, -EEXIST) ?: check_new_file(&place);

	return outcome(error ?: place_ask(&place, &request, &(struct reply){0}));
}

int hadafs_rmdir(struct hadafs *fs, const char *path)
{
	struct request request = {.op = OP_RMDIR};
	struct place place;
	int error = place_find(&place, fs, path);

	if (!error && !place.is_entry)
		error = place.name[0] ? -EINVAL : -EBUSY;
	return outcome(error ?: place_ask(&place, &request, &(struct reply){0}));
}

int hadafs_unlink(struct hadafs *fs, const char *path)
{
	struct request request = {.op = OP_UNLINK};
	struct place place;
	int error = find_entry(&place, fs, path, -EISDIR) ?: check_final_slash(&place);

	return outcome(error ?: place_ask(&place, &request, &(struct reply){0}));
}

/* Makes a request whose second name is `to`. The server does not say which name met a link. */
static int ask_of_both(struct place *from, struct place *to, struct request *request)
{
	struct reply reply = {0};

	request->other_file = ROOT;
	request->other_name = to->name;

	int error = connection_ask(from->fs, request, &reply);

	if (error != -ELOOP)
		return error;
	error = request->op == OP_RENAME ? place_resolve(from, false) : 0;
	return error ?: place_resolve(to, false) ?: connection_ask(from->fs, request, &reply);
}

int hadafs_rename(struct hadafs *fs, const char *path, const char *new_path, int flags)
{
	struct place from, to;
	struct request request = {.op = OP_RENAME, .flags = flags, .file = ROOT, .name = from.name};

	if (flags && flags != RENAME_NOREPLACE && flags != RENAME_EXCHANGE)
		return outcome(-EINVAL);

	int error = find_entry(&from, fs, path, -EBUSY) ?: find_entry(&to, fs, new_path, -EBUSY);

	if (error)
		return outcome(error);
	if (flags == RENAME_EXCHANGE)
		error = check_final_slash(&to);
	else
		from.wants_directory |= to.wants_directory;
	return outcome(error ?: check_final_slash(&from) ?: ask_of_both(&from, &to, &request));
}

static int link_found(struct place *from, const struct attr *attr, void *to)
{
	struct request request = {.op = OP_LINK, .file = {attr->id, from->name}};

	return check_new_file(to) ?: ask_of_both(from, to, &request);
}

int hadafs_link(struct hadafs *fs, const char *path, const char *new_path)
{
	struct place from, to;
	int error = place_find(&from, fs, path) ?: find_entry(&to, fs, new_path, -EEXIST);

	return outcome(error ?: place_act(&from, false, link_found, &to));
}

static int read_found(struct place *place, const struct attr *attr, void *target)
{
	return S_ISLNK(attr->mode) ? (int)place_read_link(place, attr, target) : -EINVAL;
}

ssize_t hadafs_readlink(struct hadafs *fs, const char *path, char *buffer, size_t size)
{
	char target[PATH_MAX];
	struct place place;
	int error = size ? place_find(&place, fs, path) : -EINVAL;
	int length = error ?: place_act(&place, false, read_found, target);

	if (length < 0)
		return outcome(length);
	size = min(size, (size_t)length);
	memcpy(buffer, target, size);
	return (ssize_t)size;
}

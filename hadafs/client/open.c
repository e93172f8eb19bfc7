/* Opening a file by its path, and closing it. */
#include "hadafs/client/file.h"
#include "hadafs/client/place.h"

struct opening {
	int flags;
	mode_t mode;
	struct reply reply;
};

static int check_type(mode_t type, int flags)
{
	if (S_ISDIR(type))
		return (flags & (O_ACCMODE | O_CREAT | O_TRUNC)) ? -EISDIR : 0;
	if (flags & O_DIRECTORY)
		return -ENOTDIR;
	return S_ISLNK(type) ? -ELOOP : 0;
}

static int open_found(struct place *place, const struct attr *attr, void *context)
{
	struct opening *opening = context;
	struct request request = {
		.op = OP_OPEN,
		.flags = open_flags_from_posix(opening->flags) & ~OPEN_EXCLUSIVE,
		.file = {attr->id, place->name},
	};

	return check_type(attr->mode, opening->flags)
		       ?: connection_ask(place->fs, &request, &opening->reply);
}

static int open_existing(struct place *place, struct opening *opening)
{
	return place_act(place, !(opening->flags & O_NOFOLLOW), open_found, opening);
}

/* Gives -ESTALE if the name is taken by something other than a plain file. */
static int create_here(struct place *place, struct opening *opening)
{
	struct request request = {
		.op = OP_CREATE,
		.flags = open_flags_from_posix(opening->flags),
		.attr.mode = S_IFREG | (opening->mode & ALLPERMS),
		.umask = place->fs->umask,
	};

	if (!place->is_entry && (opening->flags & O_EXCL))
		return -EEXIST;
	return place->wants_directory ? -EISDIR : place_ask(place, &request, &opening->reply);
}

static int create(struct place *place, struct opening *opening)
{
	int error = create_here(place, opening);

	/* The name may be a link, and then the file is made where that leads. */
	if (error == -ESTALE && !(opening->flags & O_NOFOLLOW))
		error = place_resolve(place, true) ?: create_here(place, opening);
	return error == -ESTALE ? open_existing(place, opening) : error;
}

static int check_flags(int flags)
{
	if ((flags & O_PATH) || (flags & O_TMPFILE) == O_TMPFILE)
		return -EOPNOTSUPP;
	if ((flags & O_ACCMODE) == O_ACCMODE || ((flags & O_CREAT) && (flags & O_DIRECTORY)))
		return -EINVAL;
	return 0;
}

int file_open(struct hadafs *fs, const char *path, int flags, mode_t mode,
	      struct hadafs_file **file)
{
	struct opening opening = {.flags = flags, .mode = mode};
	struct place place;
	int error = check_flags(flags) ?: place_find(&place, fs, path);

	if (!error)
		error = flags & O_CREAT ? create(&place, &opening)
					: open_existing(&place, &opening);
	return error ?: file_adopt(fs, place.name, flags, &opening.reply, file);
}

struct hadafs_file *hadafs_open(struct hadafs *fs, const char *path, int flags, mode_t mode)
{
	struct hadafs_file *file = NULL;

	outcome(file_open(fs, path, flags, mode, &file));
	return file;
}

int hadafs_close(struct hadafs_file *file)
{
	return outcome(file_close(file));
}

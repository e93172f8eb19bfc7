/* Opening a file on a volume, and fcntl. */
#include "libio/unmounted/shadows.h"
#include "libio/unmounted/walk.h"

#define PATH_FLAGS (O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define CHANGEABLE_FLAGS (O_APPEND | O_NONBLOCK | O_DIRECT | O_NOATIME)

struct opening {
	int flags;
	mode_t mode;
};

static int check_type(mode_t type, int flags)
{
	if ((flags & O_DIRECTORY) && !S_ISDIR(type))
		return -ENOTDIR;
	if (flags & O_PATH)
		return 0;
	if ((flags & O_TMPFILE) == O_TMPFILE)
		return -EOPNOTSUPP;
	if ((flags & O_CREAT) && (flags & O_EXCL))
		return -EEXIST;
	if (S_ISDIR(type))
		return flags & (O_ACCMODE | O_CREAT | O_TRUNC) ? -EISDIR : 0;
	return S_ISLNK(type) ? -ELOOP : 0;
}

static int open_existing(struct site *site, int flags, struct reply *reply)
{
	struct request request = {.op = OP_OPEN,
				  .flags = open_flags_from_posix(flags) & ~OPEN_EXCLUSIVE};
	struct attr found;
	int error = site_look_up(site, 0, &found) ?: check_type(found.mode, flags);

	if (error || (flags & O_PATH)) {
		reply->attr = found;
		return error;
	}
	return site_ask_file(site, &found, &request, reply);
}

static int create(struct site *site, const struct opening *opening, struct reply *reply)
{
	struct request request = {
		.op = OP_CREATE,
		.flags = open_flags_from_posix(opening->flags),
		.attr.mode = S_IFREG | (opening->mode & ALLPERMS),
	};
	long mask = umask_peek();

	if (site->wants_directory) /* but an error on the way there comes first */
		return site->is_careful ? -EISDIR : -ELOOP;
	if (mask < 0)
		return -EMFILE;
	request.umask = (uint32_t)mask;

	int error = site_ask(site, &request, reply);

	if (error != -ESTALE)
		return error;

	/* Something other than a plain file has the name, or had it just now. */
	error = open_existing(site, opening->flags, reply);
	return error == -ENOENT ? RACED : error;
}

static ssize_t open_at(struct site *site, void *context)
{
	const struct opening *opening = context;
	struct reply reply = {0};
	int error = (opening->flags & O_CREAT) && site->is_entry
			    ? create(site, opening, &reply)
			    : open_existing(site, opening->flags, &reply);

	return error
		       ?: shadow_create(site->visit, site->base.volume, site->path, opening->flags,
					&reply);
}

int unmounted_open(struct route *route, int flags, mode_t mode)
{
	struct opening opening = {flags & O_PATH ? flags & PATH_FLAGS : flags, mode};
	bool is_exclusive = (opening.flags & O_CREAT) && (flags & O_EXCL);

	if ((opening.flags & O_CREAT) && (flags & O_DIRECTORY))
		return TO_KERNEL; /* which refuses it */

	int walking = is_exclusive || (flags & O_NOFOLLOW) ? AT_SYMLINK_NOFOLLOW : 0;
	const char *slash = route->path ? strrchr(route->path, '/') : NULL;

	if ((opening.flags & O_CREAT) && slash && !slash[1])
		walking = AT_ENTRY;
	return (int)route_act(route, walking, open_at, &opening);
}

static ssize_t get_flags(struct shadow *shadow, UNUSED void *context)
{
	return shadow->record->flags;
}

static ssize_t set_flags(struct shadow *shadow, void *flags)
{
	struct record *record = shadow->record;

	record->flags =
		(record->flags & ~CHANGEABLE_FLAGS) | ((int)(intptr_t)flags & CHANGEABLE_FLAGS);
	return 0;
}

int unmounted_fcntl(int fd, int command, void *argument)
{
	switch (command) {
	case F_DUPFD:
	case F_DUPFD_CLOEXEC:
	case F_GETFD:
	case F_SETFD:
		return TO_KERNEL;
	case F_GETFL:
		return (int)shadow_act(fd, true, get_flags, NULL);
	case F_SETFL:
		return (int)shadow_act(fd, false, set_flags, argument);
	case F_GETLK:
	case F_SETLK:
	case F_SETLKW:
	case F_OFD_GETLK:
	case F_OFD_SETLK:
	case F_OFD_SETLKW:
		return unmounted_lock(fd, command, argument);
	default:
		return unmounted_owns(fd) ? -EINVAL : TO_KERNEL;
	}
}

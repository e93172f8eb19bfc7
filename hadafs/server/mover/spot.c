/* Back ends take no "..", and follow no link. So a path is walked here, part by part. */
#include "core/setup/path.h"
#include "hadafs/server/mover/subjects.h"

#define LINKS_FOLLOWED_MAX 40

struct walker {
	struct side *side;
	const char *root;
	struct spot *spot;
	char rest[PATH_MAX];
	const char *at; /* in `rest` */
	unsigned links;
};

static int go_to_root(struct walker *walker)
{
	struct attr attr;
	int error = side_describe(walker->side, (struct file_ref){.path = ""}, &attr);

	*walker->spot = (struct spot){.directory_id = attr.id};
	return error;
}

/* Starts again at the root, with `start` and then what is left. */
static int restart(struct walker *walker, const char *start)
{
	struct path whole = path_format("%s%s", start, walker->at);

	if (strlen(whole.text) >= PATH_MAX)
		return -ENAMETOOLONG;
	stpcpy(walker->rest, whole.text);
	walker->at = walker->rest;
	return go_to_root(walker);
}

static int go_up(struct walker *walker)
{
	char *directory = walker->spot->directory;

	if (!*directory)
		return -ELEADS_OUT;
	*(strrchr(directory, '/') ?: directory) = '\0';
	return restart(walker, path_format("%s/.", directory).text);
}

static const char *below(const char *path, const char *root)
{
	return root && path_is_within(path, root) ? path + strlen(root) : NULL;
}

static int follow(struct walker *walker, struct file_ref link)
{
	const struct side *side = walker->side;
	char target[PATH_MAX];
	int error = ++walker->links > LINKS_FOLLOWED_MAX
			    ? -ELOOP
			    : side_read_link(walker->side, link, target);

	if (error)
		return error;
	if (*target != '/')
		return restart(walker, path_format("%s/%s", walker->spot->directory, target).text);

	const char *inside = below(target, walker->root);

	if (!inside && !side->is_hadafs)
		inside = below(target, side->mover->settings->global);
	return inside ? restart(walker, inside) : -ELEADS_OUT;
}

/* Goes into the spot's name. */
static int enter(struct walker *walker)
{
	struct spot *spot = walker->spot;
	AUTO_FREE char *path = path_join(spot->directory, spot->name);
	struct attr attr;

	if (strcmp(spot->name, "..") == 0)
		return go_up(walker);
	if (strlen(path) >= PATH_MAX)
		return -ENAMETOOLONG;

	int error = side_look_up(walker->side, spot_directory(spot), spot->name, &attr);

	if (error)
		return error;
	if (S_ISLNK(attr.mode))
		return follow(walker, (struct file_ref){attr.id, path});
	if (!S_ISDIR(attr.mode))
		return -ENOTDIR;
	spot->directory_id = attr.id;
	stpcpy(spot->directory, path);
	spot->name[0] = '\0';
	return 0;
}

/* Walks the rest. The last part is left in the spot's name, unless `enters`. */
static int walk(struct walker *walker, bool enters)
{
	int error = 0;

	while (!error && *(walker->at += strspn(walker->at, "/"))) {
		const char *name = walker->at;
		size_t length = strcspn(name, "/");

		walker->at += length;
		if (length > NAME_MAX)
			return -ENAMETOOLONG;
		if (length == 1 && *name == '.')
			continue;
		*(char *)mempcpy(walker->spot->name, name, length) = '\0';
		if (enters || walker->at[strspn(walker->at, "/")] ||
		    strcmp(walker->spot->name, "..") == 0)
			error = enter(walker);
	}
	return error;
}

int spot_find(struct side *side, const char *root, const char *path, bool enters, struct spot *spot)
{
	struct walker walker = {.side = side, .root = root, .spot = spot, .at = path};
	int error = restart(&walker, "") ?: walk(&walker, false);

	if (error || !spot->name[0] || !(enters || path[strlen(path) - 1] == '/'))
		return side_blame(side, error);

	struct spot outside = *spot;

	error = enter(&walker) ?: walk(&walker, true);
	if (error == -ENOENT || error == -ENOTDIR) {
		*spot = outside;
		return 0;
	}
	return side_blame(side, error);
}

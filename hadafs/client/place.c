#include "hadafs/client/place.h"

#define LINKS_MAX 40

/* Each means that another process replaced the file between two requests. */
#define RACES_MAX 100

enum care {
	TRUSTING, /* asks nothing */
	FOLLOWS_ON_THE_WAY,
	FOLLOWS_ALL,
};

struct walk {
	struct place *place;
	enum care care;
	const char *rest;
	unsigned links;
	char spliced[PATH_MAX]; /* holds `rest` after a link */
};

static const char *skip_slashes(const char *path)
{
	return path + strspn(path, "/");
}

/* What follows the mount path in the absolute `path`, or NULL. */
static const char *below_mount(const struct hadafs *fs, const char *path)
{
	const char *mount = hadafs_service(&fs->config)->mount;

	if (!mount)
		return NULL;
	for (mount = skip_slashes(mount); *mount; mount = skip_slashes(mount)) {
		size_t length = strcspn(mount, "/");

		for (path = skip_slashes(path); strncmp(path, "./", 2) == 0;)
			path = skip_slashes(path + 1);
		if (strcspn(path, "/") != length || memcmp(path, mount, length) != 0)
			return NULL;
		path += length;
		mount += length;
	}
	return path;
}

int hadafs_contains(const struct hadafs *fs, const char *path)
{
	return path[0] == '/' && below_mount(fs, path);
}

/* Goes on with `path`: from where the walk is, unless it is absolute. */
static int turn_to(struct walk *walk, const char *path)
{
	walk->rest = path;
	if (path[0] != '/')
		return path[0] ? 0 : -ENOENT;
	walk->place->name[0] = '\0';
	walk->place->is_entry = false;
	walk->rest = below_mount(walk->place->fs, path);
	return walk->rest ? 0 : -EXDEV;
}

static int go_down(char name[PATH_MAX], const char *part, size_t length)
{
	size_t used = strlen(name);

	if (length > NAME_MAX || used + 1 + length >= PATH_MAX)
		return -ENAMETOOLONG;
	if (used)
		name[used++] = '/';
	*(char *)mempcpy(name + used, part, length) = '\0';
	return 0;
}

static int go_up(char *name)
{
	if (!name[0])
		return -EXDEV;
	*(strrchr(name, '/') ?: name) = '\0';
	return 0;
}

static int describe(struct place *place, uint32_t flags, struct attr *attr)
{
	struct request request = {.op = OP_GETATTR, .file = ROOT};
	struct reply reply = {0};

	if (place->name[0])
		request = (struct request){
			.op = OP_LOOKUP, .flags = flags, .file = ROOT, .name = place->name};

	int error = connection_ask(place->fs, &request, &reply);

	*attr = reply.attr;
	return error;
}

ssize_t place_read_link(struct place *place, const struct attr *link, char target[PATH_MAX])
{
	struct reply reply = {.data = target};
	struct request request = {
		.op = OP_READLINK, .file = {link->id, place->name}, .length = PATH_MAX - 1};
	int error = connection_ask(place->fs, &request, &reply);

	if (error)
		return error;
	target[reply.data_length] = '\0';
	return reply.data_length;
}

static int follow_link(struct walk *walk, const struct attr *link)
{
	char target[PATH_MAX];
	size_t rest_size = strlen(walk->rest) + 1;
	ssize_t length =
		++walk->links > LINKS_MAX ? -ELOOP : place_read_link(walk->place, link, target);

	if (length < 0)
		return (int)length;
	if (length + rest_size > PATH_MAX)
		return -ENAMETOOLONG;
	memmove(walk->spliced + length, walk->rest, rest_size);
	memcpy(walk->spliced, target, length);
	return go_up(walk->place->name) ?: turn_to(walk, walk->spliced);
}

/* Looks at the part that the walk has just taken. A last one need not exist. */
static int examine(struct walk *walk)
{
	bool is_last = !*skip_slashes(walk->rest);
	struct attr attr;

	if (walk->care < (is_last ? FOLLOWS_ALL : FOLLOWS_ON_THE_WAY))
		return 0;

	int error = describe(walk->place, 0, &attr);

	if (error)
		return is_last && error == -ENOENT ? 0 : error;
	if (S_ISLNK(attr.mode))
		return follow_link(walk, &attr);
	return is_last || S_ISDIR(attr.mode) ? 0 : -ENOTDIR;
}

/* Gives -ELOOP where a trusting walk can't go on. */
static int take_part(struct walk *walk)
{
	struct place *place = walk->place;
	const char *part = skip_slashes(walk->rest);
	size_t length = strcspn(part, "/");

	walk->rest = part + length;
	place->is_entry = length > 2 || strspn(part, ".") < length;
	if (place->is_entry)
		return go_down(place->name, part, length) ?: examine(walk);
	if (walk->care == TRUSTING && (length == 2 || !*skip_slashes(walk->rest)))
		return -ELOOP;
	return length == 2 ? go_up(place->name) : 0;
}

static int walk_once(struct place *place, enum care care)
{
	struct walk walk;

	walk.place = place;
	walk.care = care;
	walk.links = 0;
	place->name[0] = '\0';

	int error = turn_to(&walk, place->path);

	while (!error && *skip_slashes(walk.rest))
		error = take_part(&walk);
	place->wants_directory = !error && (!place->is_entry || *walk.rest);
	return error;
}

int place_resolve(struct place *place, bool follow)
{
	int error = -ESTALE;

	for (int i = 0; error == -ESTALE && i < RACES_MAX; i++)
		error = walk_once(place, follow ? FOLLOWS_ALL : FOLLOWS_ON_THE_WAY);
	return error;
}

int place_find(struct place *place, struct hadafs *fs, const char *path)
{
	place->fs = fs;
	place->path = path;
	place->is_entry = false;
	if (strnlen(path, PATH_MAX) == PATH_MAX)
		return -ENAMETOOLONG;

	int error = walk_once(place, TRUSTING);

	return error == -ELOOP ? place_resolve(place, false) : error;
}

int place_ask(struct place *place, struct request *request, struct reply *reply)
{
	request->file = ROOT;
	request->name = place->name;

	int error = connection_ask(place->fs, request, reply);

	if (error != -ELOOP)
		return error;
	return place_resolve(place, false) ?: connection_ask(place->fs, request, reply);
}

int place_look_up(struct place *place, bool follow, uint32_t flags, struct attr *attr)
{
	int error = describe(place, flags, attr);

	follow |= place->wants_directory;
	for (int i = 0; error == -ELOOP || (!error && follow && S_ISLNK(attr->mode)); i++) {
		error = i < RACES_MAX ? place_resolve(place, follow) : -ELOOP;
		if (error)
			return error;
		error = describe(place, flags, attr);
	}
	return !error && place->wants_directory && !S_ISDIR(attr->mode) ? -ENOTDIR : error;
}

int place_act(struct place *place, bool follow, file_action *action, void *context)
{
	struct attr attr;
	int error = -ESTALE;

	for (int i = 0; error == -ESTALE && i < RACES_MAX; i++)
		error = place_look_up(place, follow, 0, &attr) ?: action(place, &attr, context);
	return error;
}

struct question {
	const struct request *request;
	struct reply *reply;
};

static int ask_about(struct place *place, const struct attr *attr, void *context)
{
	const struct question *question = context;
	struct request request = *question->request;

	request.file = (struct file_ref){attr->id, place->name};
	return connection_ask(place->fs, &request, question->reply);
}

int path_ask(struct hadafs *fs, const char *path, bool follow, const struct request *request,
	     struct reply *reply)
{
	struct place place;

	return place_find(&place, fs, path)
		       ?: place_act(&place, follow, ask_about, &(struct question){request, reply});
}

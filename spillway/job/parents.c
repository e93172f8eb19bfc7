#include "spillway/job/parents.h"

#include <errno.h>
#include <sys/stat.h>

#include "spillway/job/plan.h"

#define LINKS_FOLLOWED_MAX 40

/* A server takes no "..", and follows no link. So `done` has neither. */
struct walk {
	struct bridge *bridge;
	struct path done, rest;
	unsigned links;
};

/* The root that an absolute link is spelt from, or NULL if it leads out of the file system. */
static const char *root_of(const struct bridge *bridge, const char *target)
{
	const char *mount = bridge->service->mount;

	if (bridge->service == lwfs_service(bridge->config))
		return global_root_of(bridge->config, target);
	return mount && path_is_within(target, mount) ? mount : NULL;
}

static int follow_link(struct walk *walk, struct file_ref link)
{
	struct path target = {""};
	struct reply reply = {.data = target.text};
	int error = bridge_call(
		walk->bridge, &(struct request){OP_READLINK, .file = link, .length = PATH_MAX - 1},
		&reply);
	const char *root = *target.text == '/' ? root_of(walk->bridge, target.text) : "";

	if (error || !root || ++walk->links > LINKS_FOLLOWED_MAX)
		return error ?: -ELOOP;
	if (*target.text == '/')
		*walk->done.text = '\0';
	walk->rest = path_format("%s/%s", target.text + strlen(root), walk->rest.text);
	return 0;
}

static int enter(struct walk *walk, const char *name)
{
	char *done = walk->done.text;
	struct path path = path_format("%s%s%s", done, *done ? "/" : "", name);
	struct request request = {OP_LOOKUP, .file.path = "", .name = path.text};
	struct reply reply = {0};

	if (!*name || !strcmp(name, "."))
		return 0;
	if (!strcmp(name, "..")) {
		if (!*done)
			return -EXDEV;
		*(strrchr(done, '/') ?: done) = '\0';
		return 0;
	}

	int error = bridge_call(walk->bridge, &request, &reply);

	if (!error && S_ISLNK(reply.attr.mode))
		return follow_link(walk, (struct file_ref){reply.attr.id, path.text});
	walk->done = path;
	if (error != -ENOENT)
		return error;
	request.op = OP_MAKE;
	request.attr.mode = S_IFDIR | S_IRWXU;
	error = bridge_call(walk->bridge, &request, &reply);
	return error == -EEXIST ? 0 : error;
}

void make_parents(struct bridge *bridge, const char *path)
{
	struct walk walk = {bridge, .rest = path_format("%s", path)};

	for (const char *slash; (slash = strchr(walk.rest.text, '/')) && slash[1];) {
		struct path name =
			path_format("%.*s", (int)(slash - walk.rest.text), walk.rest.text);

		walk.rest = path_format("%s", slash + 1);
		if (enter(&walk, name.text))
			return;
	}
}

void make_global_parents(const struct config *config, const char *path)
{
	AUTO_FREE struct bridge *bridge = calloc(1, sizeof(*bridge));
	const char *slash = strchr(path, '/');

	if (!bridge || !slash || !slash[1] || bridge_open_lwfs(bridge, config, NULL))
		return;
	bridge->patience = config->hadafs.patience;
	make_parents(bridge, path);
	bridge_close(bridge);
}

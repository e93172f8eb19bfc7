#include "libio/unmounted/walk.h"

#include <linux/openat2.h>

#include "core/setup/path.h"
#include "libio/report.h"
#include "libio/unmounted/shadows.h"

#define LINKS_MAX 40
#define RACES_MAX 100

/* What a step gives if the kernel should take the rest. */
#define REST_IS_LOCAL 1

struct walk {
	struct site *site;
	int flags;
	const char *rest;
	unsigned links;
	bool has_been_in; /* a volume, so the kernel can't follow the program's own path */
	char spliced[PATH_MAX];
	struct spot link; /* its `path` takes a link's target */
};

static const char *skip_slashes(const char *path)
{
	return path + strspn(path, "/");
}

/* Makes the root of `volume` the base, or with none the local root. */
static void start_at_root(struct walk *walk, struct volume *volume)
{
	struct site *site = walk->site;

	site->base.volume = volume;
	site->base.id = (struct file_id){0};
	site->base.path[0] = site->path[0] = '\0';
	site->is_entry = false;
	walk->has_been_in |= volume != NULL;
}

/* A local spot lies on a volume if the directory that would be mounted on exists. */
static void start_at(struct walk *walk, const struct spot *spot)
{
	struct site *site = walk->site;
	const char *path = spot->path;
	struct volume *within = spot->volume;

	FOR_EACH_VOLUME(volume) {
		if (!within && path_is_within(path, volume->path)) {
			within = volume;
			path = skip_slashes(path + volume->length);
		}
	}
	start_at_root(walk, within);
	stpcpy(site->path, strcmp(path, "/") == 0 ? "" : path);
	if (spot->volume) {
		site->base.id = spot->id;
		stpcpy(site->base.path, path);
	}
}

static int spot_of_shadow(struct visit *visit, int fd, struct spot *spot)
{
	AUTO_SHADOW(shadow);
	int error = shadow_find(visit, fd, &shadow);

	if (error)
		return error;
	spot->volume = shadow.volume;
	spot->id = shadow.record->id;
	record_path(shadow.record, spot->path);
	return 0;
}

static int find_start(struct walk *walk, int start)
{
	struct spot *spot = &walk->link;
	int error =
		start == AT_FDCWD ? cwd_find(spot) : spot_of_shadow(walk->site->visit, start, spot);

	if (error == TO_KERNEL && start >= 0 && spot_read_link(fd_link(start).text, spot) == 0 &&
	    spot->path[0] == '/')
		error = 0;
	if (!error)
		start_at(walk, spot);
	return error;
}

static int go_down(struct site *site, const char *part, size_t length)
{
	size_t used = strlen(site->path);

	if (length > NAME_MAX || used + 1 + length >= PATH_MAX)
		return -ENAMETOOLONG;
	if (used || !site->base.volume)
		site->path[used++] = '/';
	*(char *)mempcpy(site->path + used, part, length) = '\0';
	return 0;
}

static int go_up(struct walk *walk)
{
	struct site *site = walk->site;
	struct volume *volume = site->base.volume;

	if (volume && !*site->path) {
		start_at_root(walk, NULL);
		stpcpy(site->path, volume->path);
	} else if (volume && !*site_name(site)) {
		int error = site_check_base(site);

		if (error)
			return error;
		site->base.id = (struct file_id){0};
		site->base.path[0] = '\0';
	}
	*(strrchr(site->path, '/') ?: site->path) = '\0';
	return 0;
}

/* The walk has just stepped on a link, whose target is in `walk->link`. */
static int follow_link(struct walk *walk)
{
	const char *target = walk->link.path;
	size_t length = strlen(target), rest_size = strlen(walk->rest) + 1;

	if (++walk->links > LINKS_MAX)
		return -ELOOP;
	if (length + rest_size > PATH_MAX)
		return -ENAMETOOLONG;
	memmove(walk->spliced + length, walk->rest, rest_size);
	memcpy(walk->spliced, target, length);
	walk->rest = walk->spliced;
	if (*target != '/')
		return go_up(walk);
	start_at_root(walk, NULL);
	return 0;
}

/* A link in /proc leads to the file itself, whatever its target says. */
static int follow_magic_link(struct walk *walk)
{
	struct spot *link = &walk->link;

	if (strncmp(link->path, SHADOW_LINK, strlen(SHADOW_LINK)) == 0) {
		int fd = (int)KERNEL(openat, AT_FDCWD, walk->site->path, O_RDONLY | O_CLOEXEC);

		if (fd < 0)
			return REST_IS_LOCAL;
		descriptors_forget((unsigned)fd, (unsigned)fd);

		int error = spot_of_shadow(walk->site->visit, fd, link);

		KERNEL(close, fd);
		if (error)
			return error == TO_KERNEL ? REST_IS_LOCAL : error;
	} else if (!cwd_decode(link)) {
		bool has_path = !strstr(link->path, " (deleted)") && !strchr(link->path, ':');

		return has_path ? follow_link(walk) : REST_IS_LOCAL;
	}
	start_at(walk, link);
	return 0;
}

/* Only dots could lead on from a local file that is no directory. */
static bool may_go_on(const struct walk *walk)
{
	struct statx status;

	return *skip_slashes(walk->rest) != '.' ||
	       (kernel_glance(AT_FDCWD, walk->site->path, &status) == 0 &&
		S_ISDIR(status.stx_mode));
}

static int examine_local(struct walk *walk, bool follows)
{
	struct site *site = walk->site;

	FOR_EACH_VOLUME(volume) {
		if (strcmp(site->path, volume->path) == 0)
			start_at_root(walk, volume);
		if (site->base.volume || path_is_within(volume->path, site->path))
			return 0;
	}

	int error = follows ? spot_read_link(site->path, &walk->link) : -EINVAL;

	if (error)
		return error == -EINVAL && may_go_on(walk) ? 0 : REST_IS_LOCAL;
	return path_is_within(site->path, "/proc") ? follow_magic_link(walk) : follow_link(walk);
}

/* A last part need not exist. */
static int examine_remote(struct walk *walk, bool is_last)
{
	struct request request = {.op = OP_READLINK, .length = PATH_MAX - 1};
	struct reply reply = {.data = walk->link.path};
	struct attr attr;
	int error = site_describe(walk->site, 0, &attr);

	if (error)
		return is_last && error == -ENOENT ? 0 : error == -ELOOP ? RACED : error;
	if (!S_ISLNK(attr.mode))
		return is_last || S_ISDIR(attr.mode) ? 0 : -ENOTDIR;
	error = site_ask_file(walk->site, &attr, &request, &reply);
	if (error)
		return error;
	walk->link.path[reply.data_length] = '\0';
	return follow_link(walk);
}

static int take_part(struct walk *walk)
{
	struct site *site = walk->site;
	const char *part = skip_slashes(walk->rest);
	size_t length = strcspn(part, "/");

	walk->rest = part + length;
	site->is_entry = length > 2 || strspn(part, ".") < length;
	site->wants_directory = !site->is_entry || *walk->rest;
	site->follows = !(walk->flags & AT_SYMLINK_NOFOLLOW) || !site->is_entry ||
			(*walk->rest && (walk->flags & AT_ENTRY) != AT_ENTRY);
	if (!site->is_entry && length == 1)
		return 0;
	if (!site->is_entry)
		return site->base.volume && !site->is_careful && *site_name(site) ? -ELOOP
										  : go_up(walk);

	bool is_last = !*skip_slashes(walk->rest);
	bool follows = !is_last || site->follows;
	int error = go_down(site, part, length);

	if (error)
		return error;
	if (!site->base.volume)
		return examine_local(walk, follows);
	return site->is_careful && follows ? examine_remote(walk, is_last) : 0;
}

/* The walk has ended outside the volumes. */
static int hand_to_kernel(struct walk *walk, struct route *route)
{
	const struct site *site = walk->site;

	/* With a dot, a call that would remove or replace it is refused. */
	const char *rest = site->is_entry || *skip_slashes(walk->rest) ? walk->rest : "/.";

	if (!walk->has_been_in)
		return TO_KERNEL;
	if (strlen(site->path) + strlen(rest) >= PATH_MAX)
		return -ENAMETOOLONG;
	route->detour = route->detour ?: pages_alloc(PATH_MAX);
	if (!route->detour)
		return -ENOMEM;
	memmove(route->detour + strlen(site->path), rest, strlen(rest) + 1);
	memcpy(route->detour, site->path, strlen(site->path));
	route->path = route->detour;
	return TO_KERNEL;
}

static int walk_to_end(struct walk *walk, struct site *site, const struct route *route, int flags)
{
	walk->site = site;
	walk->flags = flags;
	walk->rest = route->path;
	walk->links = 0;
	walk->has_been_in = false;
	site->wants_directory = site->follows = false;
	start_at_root(walk, NULL);

	int error = *route->path == '/' ? 0 : find_start(walk, route->start);

	while (!error && *skip_slashes(walk->rest))
		error = take_part(walk);
	return error;
}

static int walk_once(struct site *site, struct route *route, int flags)
{
	struct walk walk;
	int error = walk_to_end(&walk, site, route, flags);

	if (error < 0)
		return walk.has_been_in ? error : TO_KERNEL;
	return site->base.volume ? 0 : hand_to_kernel(&walk, route);
}

/* Off the stack, which may be small: most paths that come here are local ones. */
static bool links_lead_in(struct visit *visit, const struct route *route, int flags)
{
	struct {
		struct site site;
		struct walk walk;
	} *trial = pages_alloc(sizeof(*trial));

	if (!trial)
		return true;
	trial->site.visit = visit;
	walk_to_end(&trial->walk, &trial->site, route, flags);

	bool has_been_in = trial->walk.has_been_in;

	pages_free(trial, sizeof(*trial));
	return has_been_in;
}

static bool names_a_volume(const char *path)
{
	FOR_EACH_VOLUME(volume) {
		const char *name = strrchr(volume->path, '/') + 1;
		size_t length = strlen(name);

		for (const char *at = path; (at = strstr(at, name)) && *at; at++)
			if ((at == path || at[-1] == '/') && (!at[length] || at[length] == '/'))
				return true;
	}
	return false;
}

static bool meets_a_link(const struct route *route, int flags)
{
	struct open_how how = {
		.flags = O_PATH | O_CLOEXEC | (flags & AT_SYMLINK_NOFOLLOW ? O_NOFOLLOW : 0),
		.resolve = RESOLVE_NO_SYMLINKS,
	};
	long fd = KERNEL(openat2, route->start, route->path, &how, sizeof(how));

	if (fd >= 0)
		KERNEL(close, fd);

	/* A container may forbid the call, and a full table refuses it. */
	return fd == -ELOOP || fd == -ENOSYS || fd == -EPERM || fd == -EMFILE;
}

bool route_may_lead_in(struct visit *visit, const struct route *route, int flags)
{
	const char *path = route->path;

	if (!path || (!*path && !(flags & AT_EMPTY_PATH)) || strnlen(path, PATH_MAX) == PATH_MAX)
		return false;
	if (*path != '/' &&
	    (route->start == AT_FDCWD ? cwd_may_be_on_volume(visit) : unmounted_owns(route->start)))
		return true;
	return *path && (names_a_volume(path) ||
			 (meets_a_link(route, flags) && links_lead_in(visit, route, flags)));
}

int site_walk(struct visit *visit, struct route *route, int flags, struct site *site)
{
	int error = route_may_lead_in(visit, route, flags) ? RACED : TO_KERNEL;

	site->visit = visit;
	site->is_careful = true;
	for (int i = 0; error == RACED && i < RACES_MAX; i++)
		error = walk_once(site, route, flags);
	return error == RACED ? -ESTALE : error;
}

/* Apart, so that a local path needs little stack. */
static __attribute__((noinline)) ssize_t walk_and_act(struct visit *visit, struct route *route,
						      int flags, site_action *action, void *context)
{
	struct site site;

	site.visit = visit;
	site.is_careful = false;
	for (int i = 0; i < RACES_MAX; i++) {
		ssize_t result = walk_once(&site, route, flags) ?: action(&site, context);

		if (result == -ELOOP && !site.is_careful) {
			site.is_careful = true;
		} else if (result != RACED) {
			tally(TALLY_METADATA_OPS, result != TO_KERNEL);
			return result;
		}
	}
	return -ESTALE;
}

ssize_t route_act(struct route *route, int flags, site_action *action, void *context)
{
	VISIT(visit);

	if (!route_may_lead_in(&visit, route, flags))
		return TO_KERNEL;
	return walk_and_act(&visit, route, flags, action, context);
}

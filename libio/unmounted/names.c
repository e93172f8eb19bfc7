/* The calls that make, move, remove and resolve names on a volume. */
#include <stdio.h>

#include "core/setup/path.h"
#include "libio/report.h"
#include "libio/unmounted/attrs.h"
#include "libio/unmounted/shadows.h"

/* For a name that must be free, and can't be made as it is written. */
static int refuse_to_make(struct site *site)
{
	struct attr attr;

	site->wants_directory &= !site->is_entry;
	return site_look_up(site, LOOKUP_GLANCE, &attr) ?: -EEXIST;
}

static ssize_t make_at(struct site *site, void *context)
{
	struct request *request = context;
	long mask = umask_peek();

	if (!site->is_entry || (site->wants_directory && !S_ISDIR(request->attr.mode)))
		return refuse_to_make(site);
	if (request->target && !*request->target)
		return -ENOENT;
	if (request->target && strnlen(request->target, PATH_MAX) == PATH_MAX)
		return -ENAMETOOLONG;
	request->umask = (uint32_t)mask;
	return mask < 0 ? -EMFILE : site_ask(site, request, NULL);
}

int unmounted_make(struct route *route, mode_t mode, dev_t device, const char *target)
{
	struct request request = {
		.op = OP_MAKE,
		.attr = {.mode = mode & S_IFMT ? mode : mode | S_IFREG, .rdev = device},
		.target = target,
	};

	return (int)route_act(route, AT_ENTRY, make_at, &request);
}

static int check_final_slash(struct site *site)
{
	struct attr attr;

	return site->wants_directory ? site_look_up(site, LOOKUP_GLANCE, &attr) : 0;
}

static ssize_t remove_at(struct site *site, void *is_directory)
{
	struct attr attr;

	if (!site->is_entry) {
		int refusal = !*(bool *)is_directory ? -EISDIR : *site->path ? -EINVAL : -EBUSY;

		return site_look_up(site, LOOKUP_GLANCE, &attr) ?: refusal;
	}
	if (*(bool *)is_directory)
		return site_ask(site, &(struct request){.op = OP_RMDIR}, NULL);
	return check_final_slash(site) ?: site_ask(site, &(struct request){.op = OP_UNLINK}, NULL);
}

int unmounted_remove(struct route *route, int flags)
{
	if (flags & ~AT_REMOVEDIR)
		return TO_KERNEL;
	return (int)route_act(route, AT_ENTRY, remove_at, &(bool){flags});
}

struct pair {
	struct site from, to;
	unsigned flags;
};

/* Gives `path` the name that it has after the rename. Returns whether that is another. */
static bool apply_rename(const struct pair *pair, char path[PATH_MAX])
{
	const char *old = pair->from.path, *new = pair->to.path;

	if (!path_is_within(path, old) && (pair->flags & RENAME_EXCHANGE)) {
		old = pair->to.path;
		new = pair->from.path;
	}
	if (!path_is_within(path, old) || strlen(path) - strlen(old) + strlen(new) >= PATH_MAX)
		return false;
	memmove(path + strlen(new), path + strlen(old), strlen(path + strlen(old)) + 1);
	memcpy(path, new, strlen(new)); /* NOLINT(bugprone-not-null-terminated-result) */
	return true;
}

static ssize_t rename_shadow(struct shadow *shadow, void *context)
{
	const struct pair *pair = context;
	char path[PATH_MAX];

	record_path(shadow->record, path);
	if (shadow->volume == pair->from.base.volume && apply_rename(pair, path))
		stpcpy(shadow->record->path, path);
	return 0;
}

/* The paths of open files matter after a restart, and that of the working directory for "..". */
static void note_rename(struct pair *pair, const struct attr *moved)
{
	struct spot cwd;

	if (S_ISREG(moved->mode) && !(pair->flags & RENAME_EXCHANGE)) {
		shadows_visit_file(pair->from.visit, moved->id.ino, rename_shadow, pair);
		return;
	}
	shadows_visit(pair->from.visit, 0, UINT_MAX, rename_shadow, pair);
	if (cwd_find(&cwd) == 0 && cwd.volume == pair->from.base.volume &&
	    apply_rename(pair, cwd.path))
		cwd_enter(cwd.volume, cwd.id, cwd.path);
}

static int rename_pair(struct pair *pair)
{
	struct request request = {
		.op = OP_RENAME,
		.flags = pair->flags,
		.other_file = site_base(&pair->to),
		.other_name = site_name(&pair->to),
	};
	struct reply reply = {0};
	bool swaps = pair->flags & RENAME_EXCHANGE;

	if (!pair->from.is_entry || !pair->to.is_entry)
		return -EBUSY;
	pair->from.wants_directory |= pair->to.wants_directory && !swaps;

	int error = swaps ? check_final_slash(&pair->to) : 0;

	error = error ?: check_final_slash(&pair->from) ?: site_ask(&pair->from, &request, &reply);
	if (!error)
		note_rename(pair, &reply.attr);
	return error;
}

static int link_pair(struct pair *pair)
{
	struct request request = {
		.op = OP_LINK,
		.other_file = site_base(&pair->to),
		.other_name = site_name(&pair->to),
	};
	struct attr found;
	int error = site_look_up(&pair->from, 0, &found);

	if (!error && (!pair->to.is_entry || pair->to.wants_directory))
		error = refuse_to_make(&pair->to);
	error = error ?: site_ask_file(&pair->from, &found, &request, NULL);
	return error == RACED ? -ENOENT : error;
}

static __attribute__((noinline)) int act_on_pair(struct visit *visit, struct route *routes[2],
						 int from_flags, unsigned flags,
						 int (*action)(struct pair *pair))
{
	struct pair pair;
	int first = site_walk(visit, routes[0], from_flags, &pair.from);

	if (first && first != TO_KERNEL)
		return first;

	int second = site_walk(visit, routes[1], AT_ENTRY, &pair.to);

	if (second && (second != TO_KERNEL || first))
		return second;
	if (first || second || pair.from.base.volume != pair.to.base.volume)
		return -EXDEV;
	tally(TALLY_METADATA_OPS, 1);
	pair.flags = flags;
	return action(&pair);
}

static int act_on_routes(struct route *routes[2], int from_flags, unsigned flags,
			 int (*action)(struct pair *pair))
{
	VISIT(visit);

	if (!route_may_lead_in(&visit, routes[0], from_flags) &&
	    !route_may_lead_in(&visit, routes[1], AT_ENTRY))
		return TO_KERNEL;
	return act_on_pair(&visit, routes, from_flags, flags, action);
}

int unmounted_rename(struct route *from, struct route *to, unsigned flags)
{
	return act_on_routes((struct route *[]){from, to}, AT_ENTRY, flags, rename_pair);
}

int unmounted_link(struct route *from, struct route *to, int flags)
{
	int walking =
		(flags & AT_EMPTY_PATH) | (flags & AT_SYMLINK_FOLLOW ? 0 : AT_SYMLINK_NOFOLLOW);

	return act_on_routes((struct route *[]){from, to}, walking, 0, link_pair);
}

static ssize_t read_link_at(struct site *site, void *context)
{
	const struct iovec *buffer = context;
	struct request request = {.op = OP_READLINK,
				  .length = min(buffer->iov_len, (size_t)PATH_MAX)};
	struct reply reply = {.data = buffer->iov_base};
	struct attr found;
	int error = site_look_up(site, 0, &found);

	if (!error && (!S_ISLNK(found.mode) || !buffer->iov_len))
		error = -EINVAL;
	return (error ?: site_ask_file(site, &found, &request, &reply))
		       ?: (ssize_t)reply.data_length;
}

ssize_t unmounted_read_link(struct route *route, char *buffer, size_t size)
{
	return route_act(route, AT_SYMLINK_NOFOLLOW | (route->start >= 0 ? AT_EMPTY_PATH : 0),
			 read_link_at, &(struct iovec){buffer, size});
}

/* A lookup that the server answers has met no link, so the path is the real one. */
static ssize_t resolve_at(struct site *site, void *resolved)
{
	const struct volume *volume = site->base.volume;
	struct attr attr;
	int error = site_look_up(site, LOOKUP_GLANCE, &attr) ?: site_check_base(site);

	if (error)
		return error;
	if (volume->length + 1 + strlen(site->path) >= PATH_MAX)
		return -ENAMETOOLONG;
	stpcpy(stpcpy(stpcpy(resolved, volume->path), *site->path ? "/" : ""), site->path);
	return 0;
}

int unmounted_real_path(struct route *route, char resolved[PATH_MAX])
{
	return (int)route_act(route, 0, resolve_at, resolved);
}

static ssize_t enter_at(struct site *site, UNUSED void *context)
{
	struct attr attr;

	site->wants_directory = true;

	int error = site_look_up(site, 0, &attr) ?: check_access(&attr, X_OK, true);

	return error ?: cwd_enter(site->base.volume, attr.id, site->path);
}

int unmounted_chdir(struct route *route, int flags)
{
	return (int)route_act(route, flags, enter_at, NULL);
}

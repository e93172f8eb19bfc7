/* rofs mount, umount and status. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "core/setup/files.h"
#include "core/setup/output.h"
#include "rofs/command/command.h"
#include "rofs/node/holder.h"
#include "rofs/node/tools.h"

/* As the mount table would have it. The last step may be missing, and is followed only if typed. */
static int find_point(struct call *call, const char *typed, struct path *point)
{
	const char *top = call->config.rofs.service.mount;

	if (!typed && !top)
		return problem_set(&call->problem, -EINVAL,
				   "%s: [rofs] has no \"mount\"; add it, or use --at",
				   call->config.path);
	AUTO_FREE char *whole = typed ? realpath(typed, NULL) : NULL;
	AUTO_FREE char *path =
		path_absolute(NULL, typed ?: path_format("%s/%s", top, call->label.name).text);
	char *last = path ? strrchr(path, '/') : NULL;

	if (!last)
		return problem_set(&call->problem, -errno, "cannot locate %s: %m", typed ?: top);
	*last++ = '\0';

	AUTO_FREE char *parent = realpath(path, NULL);

	*point = whole ? path_format("%s", whole) : path_format("%s/%s", parent ?: path, last);
	return 0;
}

static int make_point(struct call *call, struct mount *mount)
{
	const char *point = mount->point.text;
	struct stat status;

	if (is_mounted(point))
		return problem_set(
			&call->problem, -EBUSY,
			"something else is mounted on %s; choose another place with --at", point);
	mount->made_point = !mkdir(point, 0755);
	if ((!mount->made_point && errno != EEXIST) || lstat(point, &status))
		return problem_set(&call->problem, -errno,
				   "cannot create %s: %m; choose another place with --at", point);
	if (!S_ISDIR(status.st_mode))
		return problem_set(&call->problem, -ENOTDIR,
				   "%s is not a directory; choose another place with --at", point);
	/* In a directory that is open to all, its owner could swap it for one of their own. */
	if (!call->at && status.st_uid != geteuid() && status.st_uid != 0)
		return problem_set(
			&call->problem, -EPERM,
			"%s is user %u's; have it removed, or choose another place with --at",
			point, status.st_uid);
	return 0;
}

/* Root's mount admits whom the image was for when it was mounted. */
static int check_joined(struct call *call, const struct mount *joined)
{
	const char *point = joined->point.text;

	if (!is_mounted(point))
		return problem_set(
			&call->problem, -EXDEV,
			"%s is mounted in another mount namespace; choose another place with --at",
			point);
	if (joined->user != geteuid() && eaccess(point, X_OK))
		return problem_set(&call->problem, -EACCES,
				   "cannot enter root's mount on %s: %m; ask for it to be mounted "
				   "again, or choose another place with --at",
				   point);
	return 0;
}

/* Gives -ESRCH if there is no mount to join. */
static int join(struct call *call, const struct plan *plan, struct mount *joined)
{
	size_t count;
	struct mount *mounts = mounts_list(call->config.cluster.run_dir, &count);
	int error = -ESRCH;

	for (size_t i = 0; error == -ESRCH && i < count; i++) {
		if ((mounts[i].user != 0 && mounts[i].user != geteuid()) ||
		    strcmp(mounts[i].point.text, plan->mount.point.text) != 0)
			continue;
		*joined = mounts[i];
		error = mount_call(
			joined, json_pack("{s:s, s:s}", "op", "hold", "id", plan->access.image.id),
			NULL, &call->problem);
		if (error == -ESRCH)
			error = mount_sweep(joined, &call->problem) ?: error;
	}
	free(mounts);
	if (error)
		return error;
	error = check_joined(call, joined);
	if (error)
		mount_call(joined, json_pack("{s:s}", "op", "release"), NULL, NULL);
	return error;
}

static int check_type(struct call *call, const struct image *image)
{
	if (image->type == IMAGE_RAW)
		return problem_set(&call->problem, -EMEDIUMTYPE,
				   "%s is a raw disk; give 'rofs url' to an initiator instead",
				   label_text(&image->label).text);
	if (image->type == IMAGE_EROFS && geteuid() != 0)
		return problem_set(&call->problem, -EPERM, "%s is EROFS, which only root can mount",
				   label_text(&image->label).text);
	return 0;
}

int take_hold(struct call *call, struct mount *mount)
{
	struct plan plan = {.config = &call->config, .home = home_server(&call->config)};
	const char *top = call->config.rofs.service.mount;
	struct host_label server;
	int error = call_find(call, &plan.access, &server);

	if (!error && !call->at && top) {
		mode_t mask = umask(022); /* other users' mounts are reached through it too */

		error = make_directories(top, &call->problem);
		umask(mask);
	}
	error = error ?: find_point(call, call->at, &plan.mount.point);

	AUTO_CLOSE int lock =
		error ?: mount_lock(call->config.cluster.run_dir, &plan.mount, &call->problem);

	error = lock < 0 ? lock : join(call, &plan, mount);
	if (error != -ESRCH)
		return error;
	plan.mount.label = plan.access.image.label;
	error = check_type(call, &plan.access.image) ?: make_point(call, &plan.mount);
	*mount = plan.mount;
	return error ?: holder_start(&plan, lock, &call->problem);
}

int run_mount(struct call *call)
{
	struct mount mount;
	int error = take_hold(call, &mount);

	if (error)
		return error;
	if (call->json)
		return print_json(mount_report(&mount));
	print_line("%s", mount.point.text);
	return 0;
}

static bool is_named(const struct mount *mount, const struct label *label)
{
	return !label->name[0] ||
	       (!strcmp(mount->label.name, label->name) &&
		(!label->version[0] || !strcmp(mount->label.version, label->version)));
}

/* The mount in the given or usual place; else the only one of that name, the caller's own first. */
static int choose(struct call *call, const char *at, struct mount *chosen)
{
	size_t count, best_rank = 0, ties = 0;
	struct path point = {""};

	if (find_point(call, at, &point) && at)
		return -ENOENT;
	struct mount *mounts = mounts_list(call->config.cluster.run_dir, &count);

	for (size_t i = 0; i < count; i++) {
		bool is_there = !strcmp(mounts[i].point.text, point.text);
		size_t rank = 1 + (size_t)is_there + 2 * (size_t)(mounts[i].user == geteuid());

		if (!is_named(&mounts[i], &call->label) || (at && !is_there) || rank < best_rank)
			continue;
		ties = rank == best_rank ? ties + 1 : 1;
		best_rank = rank;
		*chosen = mounts[i];
	}
	free(mounts);
	if (ties > 1)
		return problem_set(&call->problem, -EINVAL,
				   "%s is mounted in several places; say which with --at",
				   call->operands[0]);
	return ties ? 0
		    : problem_set(&call->problem, -ENOENT,
				  "%s is not mounted here; see 'rofs status'", call->operands[0]);
}

int run_umount(struct call *call)
{
	const char *operand = call->operands[0];
	struct mount mount;
	size_t count = 0;

	if (call->all == !!operand)
		return command_bad_usage("rofs umount", "give an image, a directory or --all");
	if (call->all)
		return mounts_release_all(call->config.cluster.run_dir, &count, &call->problem);
	bool is_path = strchr(operand, '/');

	if (!is_path && label_parse(operand, &call->label, &call->problem))
		return command_bad_usage("rofs umount", "%s", call->problem.text);
	return choose(call, is_path ? operand : call->at, &mount)
		       ?: mount_release(&mount, call->force, NULL, &call->problem);
}

int run_status(struct call *call)
{
	size_t count, down = 0;
	struct mount *mounts = mounts_list(call->config.cluster.run_dir, &count);
	json_auto_t *reports = json_array();

	if (!call->json)
		print_line("%-24s  %5s  %-9s  %-21s  PATH", "IMAGE", "COUNT", "INITIATOR",
			   "SERVER");
	for (size_t i = 0; i < count; i++) {
		json_t *report = mount_report(&mounts[i]);
		const char *error = json_get_text(report, "error");

		if (error && !down++)
			problem_set(&call->problem, 0, "%s", error);
		if (!call->json)
			print_line("%-24s  %5lld  %-9s  %-21s  %s",
				   label_text(&mounts[i].label).text,
				   json_get_number(report, "count"),
				   json_get_text(report, "initiator") ?: "down",
				   json_get_text(report, "server") ?: "", mounts[i].point.text);
		json_array_append_new(reports, report);
	}
	free(mounts);
	if (call->json && print_json(json_pack("{s:O}", "mounts", reports)))
		return EXIT_FAILURE;
	return down ? -ESRCH : 0;
}

/*
 * A job's images on a node. RUN_DIR/jobs/ID has a link to each, and is all that the node remembers.
 * However many jobs link to a mount, they have one hold on it together.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "core/setup/files.h"
#include "hadafs/jobs.h"
#include "rofs/node/mounts.h"
#include "rofs/node/tools.h"
#include "spillway/job/images.h"
#include "spillway/locate.h"

#define TROUBLE_FILE ".trouble"

/* A job that has ended has this before its id, until its mounts are no longer busy. */
#define ENDED ".ended-"

struct path job_images_directory(const struct config *config, const char *id)
{
	return path_format("%s/jobs/%s", config->cluster.run_dir, id);
}

/* Returns the lock on the links of all jobs. */
static int lock_jobs(const struct config *config, bool makes, struct problem *problem)
{
	struct path path = job_images_directory(config, "");

	umask(022);
	if (makes && make_directories(path.text, problem))
		return -EACCES;

	/* Users can open the directory, and so could hold a lock on that. */
	AUTO_CLOSE int lock =
		open(path_format("%s.lock", path.text).text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

	if (lock < 0 || flock(lock, LOCK_EX) < 0)
		return problem_set(problem, -errno, "cannot lock %s: %m; run this as its owner",
				   path.text);
	return take_fd(&lock);
}

static struct path target_of(const char *link)
{
	struct path target = {""};

	return readlink(link, target.text, PATH_MAX) < 0 ? (struct path){""} : target;
}

static int is_entry(const struct dirent *entry)
{
	return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

typedef int name_visitor(void *context, const char *path, const char *name);

/* Returns the last result that is not 0. */
static int each_name(const char *directory, name_visitor *visit, void *context)
{
	AUTO_FREE struct dirent **entries = NULL;
	int count = scandir(directory, &entries, is_entry, NULL), result = 0;

	for (int i = 0; i < count; i++) {
		const char *name = entries[i]->d_name;

		result = visit(context, path_format("%s/%s", directory, name).text, name) ?: result;
		free(entries[i]);
	}
	return result;
}

struct tally {
	const char *point;
	unsigned links;
};

static int count_link(void *context, const char *path, UNUSED const char *name)
{
	struct tally *tally = context;

	tally->links += !strcmp(target_of(path).text, tally->point);
	return 0;
}

static int count_links_of_job(void *context, const char *path, UNUSED const char *name)
{
	return each_name(path, count_link, context);
}

static unsigned count_links(const struct config *config, const char *point)
{
	struct tally tally = {point, 0};

	each_name(job_images_directory(config, "").text, count_links_of_job, &tally);
	return tally.links;
}

/* This user's mount on that point. */
static bool find_mount(const struct config *config, const char *point, struct mount *found)
{
	size_t count;
	AUTO_FREE struct mount *mounts = mounts_list(config->cluster.run_dir, &count);

	for (size_t i = 0; i < count; i++) {
		*found = mounts[i];
		if (found->user == geteuid() && !strcmp(found->point.text, point))
			return true;
	}
	return false;
}

static bool is_held(const struct mount *mount)
{
	json_auto_t *report = mount_report(mount);

	return !json_get_text(report, "error");
}

static bool has_label(const struct mount *mount, const struct label *label)
{
	return !strcmp(label_text(&mount->label).text, label_text(label).text);
}

/* Every user can make names under [rofs] mount, and decides what becomes of theirs. */
static bool is_available(const struct config *config, const struct label *label, const char *point)
{
	struct mount mount;
	struct stat status;

	if (find_mount(config, point, &mount))
		return has_label(&mount, label);
	if (lstat(point, &status) < 0)
		return errno == ENOENT;
	return S_ISDIR(status.st_mode) && status.st_uid == geteuid() && !is_mounted(point);
}

/* As the mount table will have it. */
static int point_in(const char *directory, const char *name, struct path *point,
		    struct problem *problem)
{
	int error = make_directories(directory, problem);
	AUTO_FREE char *real = realpath(directory, NULL);

	*point = path_format("%s/%s", real ?: directory, name);
	return error;
}

/* Its usual place, or else RUN_DIR/images/NAME@VERSION, where no user can write. */
static int choose_point(const struct config *config, const struct label *label, struct path *point,
			struct problem *problem)
{
	if (!config->rofs.service.mount)
		return problem_set(problem, -EINVAL, "%s: [rofs] has no \"mount\"; add it",
				   config->path);

	int error = point_in(config->rofs.service.mount, label->name, point, problem);

	if (error || is_available(config, label, point->text))
		return error;
	return point_in(path_format("%s/images", config->cluster.run_dir).text,
			path_format("%s@%s", label->name, label->version).text, point, problem);
}

static bool is_displaced(const char *point)
{
	return strchr(basename(point), '@');
}

/* A mount that lost its holder is made again. */
static int mount_at(const struct config *config, const struct label *label, const char *point,
		    struct problem *problem)
{
	struct label_text text = label_text(label);
	struct mount mount;
	struct path rofs;

	/* --at would follow a link that a user has just put in the usual place. */
	const char *argv[] = {rofs.text, "-c",	    config->path,
			      "mount",	 text.text, is_displaced(point) ? "--at" : NULL,
			      point,	 NULL};

	if (count_links(config, point) && find_mount(config, point, &mount) && is_held(&mount))
		return has_label(&mount, label)
			       ? 0
			       : problem_set(problem, -EBUSY, "%s has another version", point);
	return locate_command("rofs", "rofs", &rofs, problem) ?: tool_run(argv, problem);
}

static int attach_image(const struct config *config, const char *links, const struct label *label,
			struct path *point, struct problem *problem)
{
	struct path link = path_format("%s/%s", links, label->name);

	*point = target_of(link.text);
	if (*point->text)
		return mount_at(config, label, point->text, problem);

	int error = choose_point(config, label, point, problem)
			    ?: mount_at(config, label, point->text, problem);

	if (!error && symlink(point->text, link.text) < 0)
		return problem_set(problem, -errno, "cannot create %s: %m", link.text);
	return error;
}

/* The job reads of any trouble when it next uses `spillway run`. */
static int attach_all(const struct config *config, const char *id, const struct plan *plan,
		      struct problem *problem)
{
	struct path directory = job_images_directory(config, id);
	const char *links = directory.text;
	struct path trouble = path_format("%s/" TROUBLE_FILE, links);
	int result = 0;

	unlink(trouble.text);
	for (size_t i = 0; i < plan->image_count; i++) {
		const struct label *label = &plan->images[i];
		struct problem cause;
		struct path point;
		int error = attach_image(config, links, label, &point, &cause);

		if (!error && !is_displaced(point.text))
			continue;

		AUTO_CLOSE int file =
			open(trouble.text, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);

		if (error)
			result = problem_set(problem, error, "job %s: cannot mount %s: %s", id,
					     label_text(label).text, cause.text);
		else
			problem_set(&cause, 0,
				    "job %s: %s/%s is not %s on this node; use $ROFS_JOB_DIR/%s",
				    id, config->rofs.service.mount, label->name,
				    label_text(label).text, label->name);
		dprintf(file, "%s\n", error ? problem->text : cause.text);
	}
	return result;
}

int images_attach(const struct config *config, const char *id, const struct plan *plan,
		  struct problem *problem)
{
	AUTO_CLOSE int lock = lock_jobs(config, true, problem);

	if (lock < 0)
		return lock;
	return make_directories(job_images_directory(config, id).text, problem)
		       ?: attach_all(config, id, plan, problem);
}

void images_warn_of_trouble(void)
{
	const char *links = getenv("ROFS_JOB_DIR");
	FILE *file = links ? fopen(path_format("%s/" TROUBLE_FILE, links).text, "re") : NULL;
	char line[2 * sizeof(struct problem)];

	if (links && !file && access(links, F_OK))
		log_warning("the job's images were not mounted on this node; see its system log");
	while (file && fgets(line, sizeof(line), file))
		log_warning("%.*s", (int)strcspn(line, "\n"), line);
	if (file)
		fclose(file);
}

struct tidying {
	const struct config *config;
	struct problem *problem;
};

static int release_link(void *context, const char *path, UNUSED const char *name)
{
	const struct tidying *tidying = context;
	const struct config *config = tidying->config;
	struct path point = target_of(path);
	struct mount mount;
	int error = *point.text && count_links(config, point.text) == 1 &&
				    find_mount(config, point.text, &mount)
			    ? mount_release(&mount, false, NULL, tidying->problem)
			    : 0;

	if (error && is_mounted(point.text))
		return error;
	unlink(path);
	return 0;
}

static int release_if_ended(void *context, const char *path, const char *name)
{
	if (strncmp(name, ENDED, strlen(ENDED)) != 0)
		return 0;

	int error = each_name(path, release_link, context);

	rmdir(path);
	return error;
}

int images_detach(const struct config *config, const char *id, struct problem *problem)
{
	AUTO_CLOSE int lock = lock_jobs(config, false, problem);
	struct path all = job_images_directory(config, "");

	if (lock < 0)
		return lock == -ENOENT ? 0 : lock;
	if (id)
		rename(job_images_directory(config, id).text,
		       path_format("%s" ENDED "%s-%ju", all.text, id, (uintmax_t)clock_now()).text);
	return each_name(all.text, release_if_ended, &(struct tidying){config, problem});
}

struct visit {
	attached_visitor *visit;
	void *context;
};

static int visit_if_job(void *context, const char *path, const char *id)
{
	const struct visit *visit = context;
	struct stat status;

	if (!job_name_is_valid(id) || stat(path, &status) < 0)
		return 0;
	return visit->visit(visit->context, id,
			    (uint64_t)max(time(NULL) - status.st_mtime, (time_t)0));
}

int images_visit_jobs(const struct config *config, attached_visitor *visit, void *context)
{
	return each_name(job_images_directory(config, "").text, visit_if_job,
			 &(struct visit){visit, context});
}

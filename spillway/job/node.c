/*
 * A job on a node: attach and detach. RUN_DIR/jobs/ID has a link to each of the job's images, and is
 * all that the node remembers. However many jobs link to a mount, they have one hold on it together.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "core/setup/files.h"
#include "rofs/node/mounts.h"
#include "rofs/node/tools.h"
#include "spillway/job/verbs.h"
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
	AUTO_JSON json_t *report = mount_report(mount);

	return !json_get_text(report, "error");
}

/* A mount that lost its holder is made again. */
static int mount_at(const struct config *config, const struct label *label, const char *point,
		    struct problem *problem)
{
	struct label_text text = label_text(label);
	struct mount mount;
	struct path rofs;

	if (count_links(config, point) && find_mount(config, point, &mount) && is_held(&mount))
		return strcmp(label_text(&mount.label).text, text.text)
			       ? problem_set(problem, -EBUSY, "%s has another version", point)
			       : 0;
	return locate_command("rofs", "rofs", &rofs, problem)
		       ?: tool_run((const char *[]){rofs.text, "-c", config->path, "mount", "--at",
						    point, text.text, NULL},
				   problem);
}

/* It goes in its usual place, unless something else is there. */
static int attach_image(const struct config *config, const char *links, const struct label *label,
			struct problem *problem)
{
	const char *top = config->rofs.service.mount;

	if (!top)
		return problem_set(problem, -EINVAL, "%s: [rofs] has no \"mount\"; add it",
				   config->path);

	int error = make_directories(top, problem);
	AUTO_FREE char *real = realpath(top, NULL);
	struct path link = path_format("%s/%s", links, label->name), known = target_of(link.text);
	struct path point = *known.text ? known : path_format("%s/%s", real ?: top, label->name);

	error = error ?: mount_at(config, label, point.text, problem);
	if (error && !*known.text && is_mounted(point.text)) {
		point = path_format("%s@%s", point.text, label->version);
		error = mount_at(config, label, point.text, problem);
	}
	if (!error && !*known.text && symlink(point.text, link.text) < 0)
		return problem_set(problem, -errno, "cannot create %s: %m", link.text);
	return error;
}

static bool is_displaced(const char *links, const struct label *label)
{
	struct path point = target_of(path_format("%s/%s", links, label->name).text);

	return strchr(strrchr(point.text, '/') ?: "", '@');
}

/* The job reads of any trouble when it next uses `spillway run`. */
static int attach_images(const struct job *job, const char *links, struct problem *problem)
{
	const struct config *config = job->agent->config;
	struct path trouble = path_format("%s/" TROUBLE_FILE, links);
	int result = 0;

	unlink(trouble.text);
	for (size_t i = 0; i < job->plan.image_count; i++) {
		const struct label *label = &job->plan.images[i];
		struct problem cause;
		int error = attach_image(config, links, label, &cause);

		if (!error && !is_displaced(links, label))
			continue;

		AUTO_CLOSE int file =
			open(trouble.text, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);

		if (error)
			result = problem_set(problem, error, "job %s: cannot mount %s: %s", job->id,
					     label_text(label).text, cause.text);
		else
			problem_set(&cause, 0,
				    "job %s: %s/%s is not %s on this node; use $ROFS_JOB_DIR/%s",
				    job->id, config->rofs.service.mount, label->name,
				    label_text(label).text, label->name);
		dprintf(file, "%s\n", error ? problem->text : cause.text);
	}
	return result;
}

void job_warn_of_trouble(void)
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

static int tell_servers(struct job *job, const struct wishes *wishes, uint32_t verb,
			struct problem *problem)
{
	char host[HOST_NAME_MAX + 1] = "";
	struct job_request request = {.verb = verb, .text = wishes->node ?: host};

	gethostname(host, sizeof(host));
	return job_ask(job, request, problem);
}

/* A job that asked for nothing has no record. */
int job_attach(const struct wishes *wishes, struct problem *problem)
{
	const struct config *config = wishes->config;
	struct path links = job_images_directory(config, wishes->id);
	AUTO_AGENT struct agent agent = {0};
	AUTO_JOB struct job job = {&agent, wishes->id};
	int error = agent_open(&agent, config, NULL, problem)
			    ?: tell_servers(&job, wishes, JOB_ENTER, problem);

	if (error)
		return error == -ENOENT ? 0 : error;

	AUTO_CLOSE int lock = lock_jobs(config, true, problem);

	return min(lock, 0)
		       ?: make_directories(links.text, problem)
			  ?: attach_images(&job, links.text, problem);
}

struct tidying {
	const struct wishes *wishes;
	struct problem *problem;
};

static int release_link(void *context, const char *path, UNUSED const char *name)
{
	const struct tidying *tidying = context;
	const struct config *config = tidying->wishes->config;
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

/* Says whether the job was attached here. */
static bool mark_ended(const struct config *config, const char *id)
{
	struct path ended = path_format("%s" ENDED "%s-%ju", job_images_directory(config, "").text,
					id, (uintmax_t)clock_now());

	return rename(job_images_directory(config, id).text, ended.text) == 0;
}

/* It also sees to the mounts that earlier jobs had to leave. */
static int release_ended(const struct wishes *wishes, struct problem *problem)
{
	return each_name(job_images_directory(wishes->config, "").text, release_if_ended,
			 &(struct tidying){wishes, problem});
}

static int leave(const struct wishes *wishes, const char *id, struct problem *problem)
{
	AUTO_AGENT struct agent agent = {0};
	AUTO_JOB struct job job = {&agent, id};
	int error = agent_open(&agent, wishes->config, NULL, problem)
			    ?: tell_servers(&job, wishes, JOB_LEAVE, problem);

	return error == -ENOENT ? 0 : error;
}

static int detach_here(const struct wishes *wishes, struct problem *problem)
{
	AUTO_CLOSE int lock = lock_jobs(wishes->config, false, problem);

	if (lock < 0)
		return lock == -ENOENT ? 0 : lock;
	mark_ended(wishes->config, wishes->id);
	return release_ended(wishes, problem);
}

int job_detach(const struct wishes *wishes, struct problem *problem)
{
	int error = detach_here(wishes, problem);

	return leave(wishes, wishes->id, problem) ?: error;
}

static int end_if_dead(void *context, const char *path, const char *id)
{
	const struct tidying *tidying = context;
	const struct wishes *wishes = tidying->wishes;
	struct stat status;

	if (!job_name_is_valid(id) || sweep_spares(wishes, id) || stat(path, &status) ||
	    time(NULL) - status.st_mtime < (time_t)wishes->grace || !mark_ended(wishes->config, id))
		return 0;
	log_info("job %s: detached", id);
	return leave(wishes, id, tidying->problem);
}

int node_sweep(const struct wishes *wishes, struct problem *problem)
{
	AUTO_CLOSE int lock = lock_jobs(wishes->config, false, problem);

	if (lock < 0)
		return lock == -ENOENT ? 0 : lock;

	int error = each_name(job_images_directory(wishes->config, "").text, end_if_dead,
			      &(struct tidying){wishes, problem});

	return release_ended(wishes, problem) ?: error;
}

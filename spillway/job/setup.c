/* From a script to a record: check, env and setup. */
#include <errno.h>
#include <grp.h>
#include <pwd.h>

#include "core/setup/output.h"
#include "core/setup/size.h"
#include "spillway/job/copying.h"
#include "spillway/job/images.h"
#include "spillway/job/verbs.h"

/* Only its top can have directives. */
#define SCRIPT_READ_MAX (4 * MIB)

static int read_plan(const char *path, const struct reading *reading, struct plan *plan,
		     struct problem *problem)
{
	FILE *file = strcmp(path, "-") ? fopen(path, "re") : stdin;
	AUTO_FREE char *script = file ? malloc(SCRIPT_READ_MAX) : NULL;
	size_t size = script ? fread(script, 1, SCRIPT_READ_MAX, file) : 0;
	int error = !script || ferror(file)
			    ? problem_set(problem, -EIO,
					  "cannot read %s: %m; name the job's script", path)
			    : 0;

	if (file && file != stdin)
		fclose(file);
	if (error)
		return error;
	if (size >= 2 && (!memcmp(script, "\xff\xfe", 2) || !memcmp(script, "\xfe\xff", 2)))
		return problem_set(problem, -EINVAL, "%s is in UTF-16; save it as UTF-8", path);
	return plan_parse(script, size, reading, plan, problem);
}

/* Before a job has an id, its symbols have stand-ins. */
static int read_draft(const struct wishes *wishes, struct plan *plan, struct problem *problem)
{
	const struct config *config = wishes->config;
	const char *root = config->lwfs.service.mount ?: config->lwfs.export ?: "/";
	struct reading reading = {config, .symbols = {"1", "user", root, "name", "1", "1"}};

	return read_plan(wishes->script, &reading, plan, problem);
}

int job_check(const struct wishes *wishes, struct problem *problem)
{
	AUTO_PLAN struct plan plan = {0};

	return read_draft(wishes, &plan, problem);
}

int job_env(const struct wishes *wishes, struct problem *problem)
{
	const struct config *config = wishes->config;
	AUTO_AGENT struct agent agent = {0};
	AUTO_JOB struct job job = {.agent = &agent, .id = wishes->id};
	json_auto_t *variables = json_object();
	const char *name;
	json_t *value;
	int error = wishes->script ? read_draft(wishes, &job.plan, problem)
				   : agent_open(&agent, config, NULL, problem)
					     ?: job_load(&job, problem);

	if (error)
		return error;
	if (job.plan.capacity)
		json_object_set_new(variables, "HADAFS_JOB_DIR",
				    json_text(job_directory(config, job.id).text));
	if (job.plan.image_count)
		json_object_set_new(variables, "ROFS_JOB_DIR",
				    json_text(job_images_directory(config, job.id).text));
	if (wishes->json)
		return print_json(json_incref(variables)) ? -EPIPE : 0;
	json_object_foreach(variables, name, value)
		print_line("%s=%s", name, json_string_value(value));
	return 0;
}

static int find_user(const struct wishes *wishes, struct credential *user, struct path *name,
		     struct problem *problem)
{
	uint64_t uid = geteuid(), gid = getegid();
	bool is_number = !wishes->user || !number_parse(wishes->user, 0, UINT32_MAX - 1, &uid);
	const struct passwd *known = is_number ? getpwuid((uid_t)uid) : getpwnam(wishes->user);
	const struct group *group;

	if (!known && wishes->user && (!is_number || !wishes->group))
		return problem_set(problem, -EINVAL,
				   "there is no user %s here; check it, or give its number and "
				   "--group",
				   wishes->user);
	uid = known ? known->pw_uid : uid;
	gid = known && wishes->user ? known->pw_gid : gid;
	*name = known ? path_format("%s", known->pw_name) : path_format("%ju", (uintmax_t)uid);
	if (wishes->group && number_parse(wishes->group, 0, UINT32_MAX - 1, &gid)) {
		group = getgrnam(wishes->group);
		if (!group)
			return problem_set(problem, -EINVAL, "there is no group %s here; check it",
					   wishes->group);
		gid = group->gr_gid;
	}
	credential_of_user((uid_t)uid, (gid_t)gid, user);
	return 0;
}

/* An image that is asked for with no version may have gained one since. */
static bool is_same_plan(struct plan asked, const struct plan *stored)
{
	for (size_t i = 0; i < asked.image_count && i < stored->image_count; i++)
		if (!*asked.images[i].version)
			stpcpy(asked.images[i].version, stored->images[i].version);

	AUTO_FREE char *first = plan_format(&asked), *second = plan_format(stored);

	return first && second && !strcmp(first, second);
}

static int make(struct job *job, const struct credential *user, const struct plan *asked,
		struct problem *problem)
{
	struct plan pinned = job->has_plan ? job->plan : *asked;
	int error = job->has_plan ? 0 : images_pin(job->agent->config, user, &pinned, problem);
	AUTO_FREE char *text = error ? NULL : plan_format(&pinned);
	struct job_request request = {.verb = JOB_MAKE,
				      .text = text,
				      .uid = user->uid,
				      .gid = user->gid,
				      .capacity = asked->capacity};

	if (!text)
		return error ?: problem_set(problem, -ENOMEM, "out of memory");
	error = job_ask(job, request, problem);
	if (error || (job->facts.capacity == asked->capacity && is_same_plan(*asked, &job->plan)))
		return error;
	return problem_set(problem, -EEXIST,
			   "job %s is set up with other directives; tear it down first", job->id);
}

/* What its last run could not stage out is kept, and no input is copied over that. */
static int queue_again(struct job *job, struct problem *problem)
{
	struct progress *progress = &job->progress;

	if (progress->is_kept || job_needs_stage_out(job))
		*progress = (struct progress){
			.state = JOB_READY, .is_kept = true, .task = progress->task};
	else if (progress->state != JOB_RUNNING)
		*progress = (struct progress){.state = JOB_SET_UP};
	return job_save(job, problem);
}

static int set_up(struct job *job, const struct credential *user, const struct plan *asked,
		  struct problem *problem)
{
	struct progress *progress = &job->progress;
	int error = job_load(job, problem);

	if (!error && progress->state == JOB_ENDING) {
		error = job_erase(job, problem);
		job->has_plan = false;
	}
	error = error && error != -ENOENT ? error : make(job, user, asked, problem);
	return error || progress->state < JOB_RUNNING ? error : queue_again(job, problem);
}

int job_setup(const struct wishes *wishes, struct problem *problem)
{
	const struct config *config = wishes->config;
	AUTO_FREE char *here = getcwd(NULL, 0);
	AUTO_AGENT struct agent agent = {0};
	AUTO_JOB struct job job = {.agent = &agent, .id = wishes->id};
	AUTO_PLAN struct plan plan = {0};
	struct credential user;
	struct path name;
	struct reading reading = {config, wishes->is_verbatim, {wishes->id, name.text, here}};
	int error = find_user(wishes, &user, &name, problem);

	if (!error && wishes->script)
		error = read_plan(wishes->script, &reading, &plan, problem);
	if (error)
		return error;
	if (wishes->capacity) {
		plan.capacity = wishes->capacity;
		snprintf(plan.pool, sizeof(plan.pool), "%s", config->hadafs.group);
	}
	if (plan.capacity && !config->hadafs.service.mount)
		return problem_set(problem, -EINVAL,
				   "%s: [hadafs] has no \"mount\"; add the nodes' mount path",
				   config->path);
	return agent_open(&agent, config, NULL, problem) ?: set_up(&job, &user, &plan, problem);
}

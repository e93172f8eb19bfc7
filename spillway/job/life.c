/* A job from stage-in to teardown, as its scheduler's controller sees it. */
#include <errno.h>
#include <fnmatch.h>

#include "spillway/job/copying.h"
#include "spillway/job/verbs.h"
#include "spillway/sharing/assign.h"

#define NODES_PAUSE (100 * NS_PER_MS)

typedef int job_step(struct job *job, const struct wishes *wishes, struct problem *problem);

static int on_job(job_step *step, const struct wishes *wishes, struct problem *problem)
{
	AUTO_AGENT struct agent agent = {0};
	AUTO_JOB struct job job = {.agent = &agent, .id = wishes->id};
	int error = agent_open(&agent, wishes->config, NULL, problem) ?: job_load(&job, problem);

	if (!error && (!job.has_plan || job.progress.state == JOB_ENDING))
		return problem_set(problem, -ENOENT,
				   "job %s is not set up; run 'spillway job setup'", job.id);
	return error ?: step(&job, wishes, problem);
}

static int enter_state(struct job *job, enum job_state state, struct problem *problem)
{
	job->progress.state = state;
	job->progress.failure.text[0] = '\0';
	return job_save(job, problem);
}

/* Once the job may have changed its input, that is not copied again. */
static int stage_in(struct job *job, UNUSED const struct wishes *wishes, struct problem *problem)
{
	struct progress *progress = &job->progress;
	struct problem cause;

	if (progress->state >= JOB_READY)
		return 0;

	int error = enter_state(job, JOB_STAGING_IN, &cause) ?: copy_all(job, false, &cause);
	int noted = job_save(job, problem); /* which tells the servers' time */

	progress->ready = time_in_ns(job->facts.now);
	if (!error)
		return noted ?: enter_state(job, JOB_READY, problem);
	progress->failure = cause;
	job_save(job, NULL);
	return problem_set(problem, error, "job %s: stage-in failed: %s", job->id, cause.text);
}

int job_stage_in(const struct wishes *wishes, struct problem *problem)
{
	return on_job(stage_in, wishes, problem);
}

static bool has_choice_of_forwarders(const struct job *job)
{
	return lwfs_service(job->agent->config)->servers.count > 1;
}

static int start(struct job *job, UNUSED const struct wishes *wishes, struct problem *problem)
{
	struct problem cause;

	job->progress.has_waited = false;

	int error = enter_state(job, JOB_RUNNING, problem);

	/* It can do with the common ones. */
	if (!error && has_choice_of_forwarders(job) &&
	    assign_automatically(&job->agent->acting, job->id, job->facts.uid, &cause))
		log_warning("job %s gets no forwarders of its own: %s", job->id, cause.text);
	return error;
}

int job_start(const struct wishes *wishes, struct problem *problem)
{
	return on_job(start, wishes, problem);
}

/* Slurm stages out as soon as it has told a job to end, while that may yet write a checkpoint. */
static int await_nodes(struct job *job, uint64_t seconds, struct problem *problem)
{
	uint64_t deadline = clock_now() + seconds * NS_PER_SECOND;
	AUTO_JOB struct job seen = {.agent = job->agent, .id = job->id};

	for (uint64_t pause = NODES_PAUSE; !job->progress.has_waited;
	     pause = min(pause + NODES_PAUSE / 4, 10 * NODES_PAUSE)) {
		int error = job_ask(&seen, (struct job_request){.verb = JOB_MEASURE}, problem);

		if (error || !seen.facts.nodes)
			return error;
		job->progress.has_waited = clock_now() >= deadline;
		if (job->progress.has_waited)
			log_warning("job %s: %ju of its nodes never detached; going on without",
				    job->id, (uintmax_t)seen.facts.nodes);
		else
			clock_sleep(pause);
	}
	return 0;
}

static int tell_where(const struct wishes *wishes, const char *id, const char *cause, int error,
		      struct problem *problem)
{
	return problem_set(
		problem, error,
		"job %s: its data is kept in %s; 'spillway job stage-out %s' tries again, "
		"and 'spillway job teardown --force %s' discards it; %s",
		id, job_directory(wishes->config, id).text, id, id, cause);
}

static int stage_out(struct job *job, const struct wishes *wishes, struct problem *problem)
{
	struct progress *progress = &job->progress;
	struct problem cause;

	if (progress->state == JOB_STAGING_IN && !job_has_output(job))
		return 0;
	progress->has_waited = false;

	int error = enter_state(job, JOB_STAGING_OUT, &cause);

	error = error ?: await_nodes(job, wishes->wait, &cause) ?: job_save(job, &cause);

	uint64_t began = time_in_ns(job->facts.now);

	error = error ?: copy_all(job, true, &cause);
	progress->is_kept = error;
	if (!error) {
		progress->ready = began;
		return enter_state(job, JOB_STAGED_OUT, problem);
	}
	problem_set(&progress->failure, 0, "stage-out failed: %s", cause.text);
	if (job_save(job, problem) == -ECANCELED)
		return -ECANCELED;
	return problem_set(problem, -EIO, "%s", progress->failure.text);
}

int job_stage_out(const struct wishes *wishes, struct problem *problem)
{
	struct problem cause;
	int error = on_job(stage_out, wishes, &cause);

	if (error == -ENOENT || error == -EPERM || error == -ECANCELED)
		return problem_set(problem, error, "%s", cause.text);
	return error ? tell_where(wishes, wishes->id, cause.text, error, problem) : 0;
}

static bool must_keep(const struct job *job, const struct wishes *wishes)
{
	const struct progress *progress = &job->progress;

	if (wishes->forces || progress->state == JOB_ENDING)
		return false;
	return progress->is_kept || (!wishes->hurries && job_needs_stage_out(job));
}

static int keep(struct job *job, const struct wishes *wishes, struct problem *problem)
{
	struct progress *progress = &job->progress;

	if (!progress->is_kept || !*progress->failure.text) {
		progress->is_kept = true;
		problem_set(&progress->failure, 0, "its output has not been staged out");
		job_save(job, NULL);
	}
	tell_where(wishes, job->id, progress->failure.text, 0, problem);
	if (wishes->may_keep)
		log_warning("%s", problem->text);
	return wishes->may_keep ? 0 : -ENOTEMPTY;
}

static int tear_down(struct job *job, const struct wishes *wishes, struct problem *problem)
{
	/* A node that is still at work could write after the look for output. */
	int error = wishes->forces ? 0 : await_nodes(job, wishes->wait, problem);

	/* Only an administrator can, and one has by the time a user removes what was kept. */
	if (has_choice_of_forwarders(job))
		assign_clear(&job->agent->acting, job->id, NULL);
	if (!error && must_keep(job, wishes))
		return keep(job, wishes, problem);
	error = error ?: job_load(job, problem) ?: enter_state(job, JOB_ENDING, problem);
	if (error)
		return error == -ENOENT || error == -ECANCELED ? 0 : error;
	copy_cancel(job);
	return job_erase(job, problem);
}

int job_teardown(const struct wishes *wishes, struct problem *problem)
{
	AUTO_AGENT struct agent agent = {0};
	AUTO_JOB struct job job = {.agent = &agent, .id = wishes->id};
	int error = agent_open(&agent, wishes->config, NULL, problem) ?: job_load(&job, problem);

	if (error == -EMEDIUMTYPE && wishes->forces)
		return job_erase(&job, problem);
	return error == -ENOENT ? 0 : error ?: tear_down(&job, wishes, problem);
}

bool sweep_spares(const struct wishes *wishes, const char *id)
{
	static const char separators[] = ", \t\r\n";

	for (const char *at = wishes->alive; *(at += strspn(at, separators));) {
		size_t length = strcspn(at, separators);

		if (length == strlen(id) && !strncmp(at, id, length))
			return true;
		at += length;
	}
	return wishes->only && fnmatch(wishes->only, id, FNM_EXTMATCH) != 0;
}

static int sweep_one(void *context, struct job *job, struct problem *problem)
{
	struct wishes wishes = *(const struct wishes *)context;
	const struct progress *progress = &job->progress;
	struct problem cause;
	uint64_t age = (uint64_t)max(job->facts.now.tv_sec - job->facts.changed.tv_sec, (time_t)0);

	/* One that was set up after the list was made is not in it. */
	if (sweep_spares(&wishes, job->id) || age < wishes.grace ||
	    (progress->is_kept && age < wishes.keep))
		return 0;
	wishes.forces = progress->is_kept;
	wishes.wait = 0;

	int error = must_keep(job, &wishes) ? stage_out(job, &wishes, &cause) : 0;

	if (error)
		return tell_where(&wishes, job->id, cause.text, error, problem);
	error = tear_down(job, &wishes, problem);
	if (!error)
		log_info("job %s: %s", job->id, wishes.forces ? "discarded" : "torn down");
	return error;
}

int job_sweep(const struct wishes *given, struct problem *problem)
{
	AUTO_AGENT struct agent agent = {0};
	AUTO_FREE char *input = NULL;
	struct wishes all = *given, *wishes = &all;
	size_t room = 0;

	if (!strcmp(given->alive, "-")) {
		ssize_t size = getdelim(&input, &room, '\0', stdin);

		if (size <= 0 || !input[size - 1] || ferror(stdin))
			return problem_set(
				problem, -EINVAL,
				"stdin has no list of jobs; for none, give an empty line");
		all.alive = input;
	}
	if (wishes->is_local)
		return node_sweep(wishes, problem);
	return agent_open(&agent, wishes->config, NULL, problem)
		       ?: jobs_visit(&agent, sweep_one, wishes, problem);
}

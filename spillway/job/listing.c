/* spillway job list, show and pool. */
#include <errno.h>

#include "core/setup/output.h"
#include "core/setup/size.h"
#include "spillway/job/verbs.h"
#include "spillway/watch/words.h"

#define ROW "%-10s  %-10s  %-11s  %10s  %10s  %5s  %s"

static const char *state_of(const struct job *job)
{
	const struct progress *progress = &job->progress;

	if (!*progress->failure.text)
		return job->has_plan ? job_state_names[progress->state] : "incomplete";
	return progress->is_kept ? "kept" : "failed";
}

/* It has none of the user's paths, since Slurm shows it to everyone. */
static struct path remark_on(const struct job *job)
{
	const struct progress *progress = &job->progress;
	size_t count = plan_count_copies(&job->plan, progress->state == JOB_STAGING_OUT);

	if (*progress->failure.text && progress->is_kept)
		return path_format("in %s", job_directory(job->agent->config, job->id).text);
	if (progress->task)
		return path_format("copy %ju of %zu: %s of %s", (uintmax_t)progress->step, count,
				   size_label(progress->bytes_done).text,
				   size_label(progress->bytes).text);
	if (progress->state == JOB_STAGING_OUT && job->facts.nodes)
		return path_format("waiting for its nodes");
	return (struct path){""};
}

static json_t *describe(const struct job *job)
{
	const struct progress *progress = &job->progress;
	const char *failure = progress->failure.text;
	json_t *copies = json_array(), *images = json_array();

	for (size_t i = 0; i < job->plan.copy_count; i++) {
		const struct copying *copy = &job->plan.copies[i];

		json_array_append_new(copies,
				      json_pack("{s:s, s:o, s:o}", "kind",
						copy->is_out ? "stage_out" : "stage_in", "source",
						json_text(copy_source(copy)), "destination",
						json_text(copy_destination(copy))));
	}
	for (size_t i = 0; i < job->plan.image_count; i++)
		json_array_append_new(images, json_string(label_text(&job->plan.images[i]).text));
	return json_pack("{s:s, s:o, s:I, s:s, s:o, s:I, s:I, s:I, s:I, s:I, s:o, s:o, s:o}", "id",
			 job->id, "user", json_text(user_word(job->facts.uid).text), "uid",
			 (json_int_t)job->facts.uid, "state", state_of(job), "directory",
			 job->plan.capacity
				 ? json_text(job_directory(job->agent->config, job->id).text)
				 : json_null(),
			 "capacity", (json_int_t)job->facts.capacity, "used",
			 (json_int_t)job->facts.used, "nodes", (json_int_t)job->facts.nodes,
			 "bytes", (json_int_t)(progress->task ? progress->bytes : 0), "bytes_done",
			 (json_int_t)(progress->task ? progress->bytes_done : 0), "copies", copies,
			 "images", images, "failure", *failure ? json_text(failure) : json_null());
}

/* `context` is the list for --json, or NULL. */
static int list_one(void *context, struct job *job, UNUSED struct problem *problem)
{
	if (context) {
		json_array_append_new(context, describe(job));
		return 0;
	}
	print_line(ROW, job->id, user_word(job->facts.uid).text, state_of(job),
		   size_label(job->facts.capacity).text, size_label(job->facts.used).text,
		   count_word(job->facts.nodes).text, remark_on(job).text);
	return 0;
}

static void print_heading(void)
{
	print_line(ROW, "JOB", "USER", "STATE", "CAPACITY", "USED", "NODES", "PROGRESS");
}

static int print_document(json_t *document, struct problem *problem)
{
	return print_json(document) ? problem_set(problem, -EPIPE, "the output is incomplete") : 0;
}

int job_list(const struct wishes *wishes, struct problem *problem)
{
	AUTO_AGENT struct agent agent = {0};
	json_auto_t *jobs = wishes->json ? json_array() : NULL;
	int error = agent_open(&agent, wishes->config, NULL, problem);

	if (error)
		return error;
	if (!jobs)
		print_heading();
	error = jobs_visit(&agent, list_one, jobs, problem);
	return (jobs ? print_document(json_pack("{s:O}", "jobs", jobs), problem) : 0) ?: error;
}

int job_show(const struct wishes *wishes, struct problem *problem)
{
	AUTO_AGENT struct agent agent = {0};
	AUTO_JOB struct job job = {.agent = &agent, .id = wishes->id};
	int error = agent_open(&agent, wishes->config, NULL, problem)
			    ?: job_ask(&job, (struct job_request){.verb = JOB_MEASURE}, problem);

	if (error || wishes->json)
		return error ?: print_document(describe(&job), problem);

	AUTO_FREE char *directives = plan_format(&job.plan);
	char *rest;

	print_heading();
	list_one(NULL, &job, NULL);
	putchar('\n');
	for (char *line = directives; directives && (line = strtok_r(line, "\n", &rest));
	     line = NULL)
		print_line("%s", line);
	if (*job.progress.failure.text)
		print_line("%s", job.progress.failure.text);
	return 0;
}

static int add_used(void *context, struct job *job, UNUSED struct problem *problem)
{
	*(uint64_t *)context += job->progress.is_kept ? 0 : job->facts.used;
	return 0;
}

/* What jobs' capacities may add up to: the free room, and what the scheduler's jobs hold. */
static int measure_pool(const struct config *config, uint64_t *size, struct problem *problem)
{
	AUTO_AGENT struct agent agent = {0};
	struct reply reply = {0};
	int error = agent_open(&agent, config, NULL, problem);

	if (error)
		return error;

	/* A job whose record can't be read is left out, as kept data is. */
	error = jobs_visit(&agent, add_used, size, problem);
	if (error && error != -EMEDIUMTYPE)
		return error;
	error = bridge_call(&agent.bridge, &(struct request){OP_STATFS, .file.path = ""}, &reply);
	*size += reply.stats.blocks_available * reply.stats.block_size;
	return error ? problem_set(problem, error,
				   "cannot measure HADAFS: %s; see 'spillway status'",
				   strerror(-error))
		     : 0;
}

/* The name comes at once, for a scheduler that can't wait for the size. */
int job_pool(const struct wishes *wishes, struct problem *problem)
{
	const char *name = wishes->config->hadafs.group;
	uint64_t size = 0;

	if (!wishes->json) {
		print_line("pool %s", name);
		fflush(stdout);
	}

	int error = measure_pool(wishes->config, &size, problem);

	if (!error && wishes->json)
		return print_document(
			json_pack("{s:s, s:I}", "pool", name, "size", (json_int_t)size), problem);
	if (!error)
		print_line("size %ju", (uintmax_t)size);
	return error;
}

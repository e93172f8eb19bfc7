/* A job on a node: attach, detach, and the node's sweep. */
#include <errno.h>

#include "spillway/job/images.h"
#include "spillway/job/verbs.h"

static int tell_servers(struct job *job, const struct wishes *wishes, uint32_t verb,
			struct problem *problem)
{
	char host[HOST_NAME_MAX + 1] = "";
	struct job_request request = {.verb = verb, .text = wishes->node ?: host};

	gethostname(host, sizeof(host));
	return agent_open(job->agent, wishes->config, NULL, problem)
		       ?: job_ask(job, request, problem);
}

/* A job that asked for nothing has no record. */
int job_attach(const struct wishes *wishes, struct problem *problem)
{
	AUTO_AGENT struct agent agent = {0};
	AUTO_JOB struct job job = {.agent = &agent, .id = wishes->id};
	int error = tell_servers(&job, wishes, JOB_ENTER, problem);

	if (error)
		return error == -ENOENT ? 0 : error;
	return images_attach(wishes->config, job.id, &job.plan, problem);
}

static int detach(const struct wishes *wishes, const char *id, struct problem *problem)
{
	AUTO_AGENT struct agent agent = {0};
	AUTO_JOB struct job job = {.agent = &agent, .id = id};
	struct problem cause;
	int unmounted = images_detach(wishes->config, id, problem);
	int error = tell_servers(&job, wishes, JOB_LEAVE, &cause);

	return !error || error == -ENOENT ? unmounted
					  : problem_set(problem, error, "%s", cause.text);
}

int job_detach(const struct wishes *wishes, struct problem *problem)
{
	return detach(wishes, wishes->id, problem);
}

struct sweep {
	const struct wishes *wishes;
	struct problem *problem;
};

static int detach_if_dead(void *context, const char *id, uint64_t age)
{
	const struct sweep *sweep = context;

	if (sweep_spares(sweep->wishes, id) || age < sweep->wishes->grace)
		return 0;
	log_info("job %s: detaching it", id);
	return detach(sweep->wishes, id, sweep->problem);
}

int node_sweep(const struct wishes *wishes, struct problem *problem)
{
	return images_visit_jobs(wishes->config, detach_if_dead, &(struct sweep){wishes, problem})
		       ?: images_detach(wishes->config, NULL, problem);
}

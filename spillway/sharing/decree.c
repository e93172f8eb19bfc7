#include "spillway/sharing/decree.h"

#include <errno.h>

#include "core/setup/log.h"
#include "core/setup/text.h"

struct round {
	struct decree *decree;
	pthread_mutex_t mutex;
	struct wire given;
};

static int swap_rules(struct respondent *respondent, void *context)
{
	struct round *round = context;
	AUTO_FREE void *room = malloc(IO_MAX);
	AUTO_RULES struct rules theirs = {0};
	struct reply reply = {.data = room};
	struct request request = {.op = OP_RULES,
				  .length = IO_MAX,
				  .data = round->given.start,
				  .data_length = (uint32_t)wire_used(&round->given)};
	int error = room ? respondent_call(respondent, &request, &reply) : -ENOMEM;
	struct wire wire = wire_over(room, reply.data_length);

	error = error ?: rules_get(&wire, &theirs);

	LOCKED(&round->mutex);
	return error ?: rules_absorb(&round->decree->rules, &theirs);
}

static int ask_all(struct decree *decree, struct wire given, struct problem *problem)
{
	struct round round = {decree, PTHREAD_MUTEX_INITIALIZER, given};
	const struct panel *panel = &decree->panel;
	const struct respondent *first = panel->respondents;

	if (panel_ask(&decree->panel, swap_rules, &round) < panel->count)
		return 0;
	for (size_t i = 0; i < panel->count && wire_used(&given); i++)
		if (panel->respondents[i].error == -EPERM)
			return problem_set(problem, -EPERM,
					   "only an administrator may change limits and "
					   "assignments; ask one");
	return problem_set(problem, first->error, "no server could be asked; %s: %s", first->name,
			   first->problem.text);
}

int decree_open(struct decree *decree, const struct config *config, struct problem *problem)
{
	*decree = (struct decree){0};

	int error = panel_open(&decree->panel, config, problem)
			    ?: ask_all(decree, (struct wire){0}, problem);

	if (error)
		decree_close(decree);
	return error;
}

void decree_close(struct decree *decree)
{
	panel_close(&decree->panel);
	rules_free(&decree->rules);
	rules_free(&decree->changes);
}

/* It must come after what it replaces, even if that was dated by a clock that is ahead. */
int decree_add(struct decree *decree, struct rule rule, struct problem *problem)
{
	rule.made = clock_wall();
	for (size_t i = 0; i < decree->rules.count; i++)
		if (!subject_compare(&decree->rules.list[i].subject, &rule.subject))
			rule.made = max(rule.made, decree->rules.list[i].made + 1);
	if (rules_absorb(&decree->changes, &(struct rules){&rule, 1}))
		return problem_set(problem, -ENOMEM, "out of memory");
	return 0;
}

int decree_issue(struct decree *decree, struct problem *problem)
{
	AUTO_FREE void *bytes = malloc(IO_MAX);
	AUTO_RULES struct rules outcome = {0};
	struct wire wire = wire_over(bytes, IO_MAX);

	if (!bytes || rules_merge(&decree->rules, &decree->changes, &outcome))
		return problem_set(problem, -ENOMEM, "out of memory");
	if (rules_in_force(&outcome) >
	    max(rules_in_force(&decree->rules), (size_t)RULES_IN_FORCE_MAX))
		return problem_set(problem, -ENOSPC,
				   "there may be at most %d limits, weights and assignments; clear "
				   "those of jobs that have ended",
				   RULES_IN_FORCE_MAX);
	rules_put(&wire, &decree->changes);

	int error = ask_all(decree, wire, problem);

	for (size_t i = 0; !error && i < decree->panel.count; i++) {
		const struct respondent *server = &decree->panel.respondents[i];

		if (server->error)
			log_warning("%s will get the change from the other servers: %s",
				    server->name, server->problem.text);
	}
	return error;
}

int job_name_check(const char *job, struct problem *problem)
{
	if (!job[0])
		return problem_set(problem, -EINVAL, "the job's name is empty");
	if (strlen(job) >= JOB_NAME_SIZE)
		return problem_set(problem, -EINVAL, "the job's name \"%s\" is over %d bytes",
				   text_brief(job).text, JOB_NAME_SIZE - 1);
	return 0;
}

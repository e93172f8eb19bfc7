#include "spillway/job/record.h"

#include <errno.h>

#include "core/setup/output.h"
#include "hadafs/client/orders.h"
#include "hadafs/staging.h"

#define PLAN_HEAD "# spillway job plan, format 1\n"
#define PROGRESS_SHAPE "{s:I, s:s, s:b, s:b, s:I, s:I, s:I, s:I, s:I"

const char *const job_state_names[JOB_STATES] = {"set-up",	"staging-in", "ready", "running",
						 "staging-out", "staged-out", "ending"};

struct path job_inner_path(const char *id)
{
	return path_format(JOBS_DIRECTORY "/%s/" JOB_DATA, id);
}

struct path job_directory(const struct config *config, const char *id)
{
	return path_format("%s/%s", config->hadafs.service.mount ?: "", job_inner_path(id).text);
}

static char *format_progress(const struct progress *progress)
{
	json_auto_t *object = json_pack(
		PROGRESS_SHAPE ", s:o}", "format", (json_int_t)RECORD_FORMAT, "state",
		job_state_names[progress->state], "kept", progress->is_kept, "waited",
		progress->has_waited, "ready", (json_int_t)progress->ready, "task",
		(json_int_t)progress->task, "step", (json_int_t)progress->step, "bytes",
		(json_int_t)progress->bytes, "bytes_done", (json_int_t)progress->bytes_done,
		"failure", json_text(progress->failure.text));

	return json_dumps(object, JSON_COMPACT);
}

/* A job starts with no text. */
static bool parse_progress(const char *text, struct progress *progress)
{
	json_auto_t *object = json_loads(text, 0, NULL);
	json_int_t format, ready, task, step, bytes, bytes_done;
	const char *state, *failure;
	int is_kept, has_waited;

	*progress = (struct progress){0};
	if (json_unpack(object, PROGRESS_SHAPE ", s:s}", "format", &format, "state", &state, "kept",
			&is_kept, "waited", &has_waited, "ready", &ready, "task", &task, "step",
			&step, "bytes", &bytes, "bytes_done", &bytes_done, "failure", &failure))
		return !*text;
	*progress = (struct progress){.is_kept = is_kept,
				      .has_waited = has_waited,
				      .ready = (uint64_t)ready,
				      .task = (uint64_t)task & TASK_ID_MAX,
				      .step = (uint64_t)step,
				      .bytes = (uint64_t)bytes,
				      .bytes_done = (uint64_t)bytes_done};
	problem_set(&progress->failure, 0, "%s", failure);
	while (progress->state < JOB_ENDING && strcmp(state, job_state_names[progress->state]) != 0)
		progress->state++;
	return format == RECORD_FORMAT && !strcmp(state, job_state_names[progress->state]);
}

static int take_record(struct job *job, const struct job_facts *facts)
{
	const char *plan = facts->plan;

	plan_free(&job->plan);
	job->facts = *facts;
	job->facts.plan = job->facts.progress = NULL;
	job->has_plan = *plan;
	if (*plan && (strncmp(plan, PLAN_HEAD, strlen(PLAN_HEAD)) != 0 ||
		      plan_parse(plan, strlen(plan), &(struct reading){.is_verbatim = true},
				 &job->plan, NULL)))
		return -EMEDIUMTYPE;
	return parse_progress(facts->progress, &job->progress) ? 0 : -EMEDIUMTYPE;
}

static int explain(const struct job *job, int error, struct problem *problem)
{
	const char *cause;

	switch (-error) {
	case 0:
		return 0;
	case ENOENT:
		cause = "there is no such job; see 'spillway job list'";
		break;
	case EPERM:
		cause = "that takes an administrator, or a holder of the cluster key; its own user "
			"may only stage it, look at it and tear it down";
		break;
	case EEXIST:
		cause = "another user's job has that id; tear that down first";
		break;
	case ENOTDIR:
		cause = "/" JOBS_DIRECTORY
			" in HADAFS is not root's alone; have its owner rename it";
		break;
	case EMEDIUMTYPE:
		cause = "its record is damaged, or of a later format; use the spillway that made "
			"it, "
			"or 'spillway job teardown --force'";
		break;
	case EIO:
		cause = "a server of HADAFS does not answer; see 'spillway status', and try again";
		break;
	case EPROTONOSUPPORT:
	case EOPNOTSUPP:
		cause = "the servers are of another version; use the spillway that came with them";
		break;
	default:
		cause = strerror(-error);
	}
	return problem_set(problem, error, "job %s: %s", job->id, cause);
}

static struct wire encode(const struct job *job, struct job_request request, void *room)
{
	struct wire given = wire_over(room, JOB_MESSAGE_MAX);

	request.version = JOB_ORDER_VERSION;
	request.id = job->id;
	request.text = request.text ?: "";
	code_job_request((struct codec){&given, false}, &request);
	return written(&given);
}

static int ask_once(struct job *job, struct job_request request)
{
	static uint8_t asking[JOB_MESSAGE_MAX], room[JOB_MESSAGE_MAX];
	struct wire answer = wire_over(room, sizeof(room));
	struct job_facts facts = {0};
	int error =
		order_ask(&job->agent->bridge, ORDER_JOB, encode(job, request, asking), &answer);

	if (error)
		return error;
	code_job_facts((struct codec){&answer, true}, &facts);
	return answer.failed || !facts.plan || !facts.progress ? -EPROTO : take_record(job, &facts);
}

int job_ask(struct job *job, struct job_request request, struct problem *problem)
{
	static const struct credential root;
	struct agent *agent = job->agent;
	AUTO_FREE char *plan = NULL;

	if (request.verb == JOB_MAKE) {
		if (asprintf(&plan, PLAN_HEAD "%s", request.text) < 0)
			abort();
		request.text = plan;
	}

	int error = ask_once(job, request);

	/* The scheduler's own user is no administrator, but has the key. */
	if (error == -EPERM && !agent->acting.cluster.acts_for &&
	    eaccess(agent->config->cluster.key, R_OK) == 0) {
		error = agent_open(agent, agent->config, &root, problem);
		if (error)
			return error;
		error = ask_once(job, request);
	}
	return explain(job, error, problem);
}

int job_save(struct job *job, struct problem *problem)
{
	AUTO_FREE char *text = format_progress(&job->progress);
	AUTO_JOB struct job stored = {.agent = job->agent, .id = job->id};
	int error = job_load(&stored, problem);

	if (error == -ENOENT ||
	    (!error && stored.progress.state == JOB_ENDING && job->progress.state != JOB_ENDING))
		return problem_set(problem, -ECANCELED, "job %s was torn down meanwhile", job->id);
	error = error
			?: job_ask(&stored, (struct job_request){.verb = JOB_NOTE, .text = text},
				   problem);
	job->facts.now = error ? job->facts.now : stored.facts.now;
	return error;
}

static int note_trouble(void *context, uint32_t kind, struct wire body)
{
	struct trouble trouble = {0};
	int *error = context;

	code_trouble((struct codec){&body, true}, &trouble);
	if (kind == REPORT_TROUBLE && !*error)
		*error = body.failed || !trouble.error ? -EPROTO : -(int)(trouble.error % 512);
	return 0;
}

/* A process that has outlived the job may make files behind the removal's back. */
int job_erase(struct job *job, struct problem *problem)
{
	static uint8_t asking[JOB_MESSAGE_MAX];
	struct wire given = encode(job, (struct job_request){.verb = JOB_READ}, asking);

	for (int attempts = 5;; attempts--) {
		int trouble = 0;
		int error = order_stream(&job->agent->bridge, ORDER_END_JOB, given, note_trouble,
					 &trouble);

		if (error || !trouble || trouble == -EIO || !attempts)
			return error == -ENOENT ? 0 : explain(job, error ?: trouble, problem);
	}
}

void job_free(struct job *job)
{
	plan_free(&job->plan);
}

static int add_name(void *context, const struct entry *entry)
{
	if (!job_name_is_valid(entry->name))
		return 0;
	return json_array_append_new(context, json_string(entry->name)) ? -ENOMEM : 0;
}

static int in_order(const void *left, const void *right)
{
	return strverscmp(*(const char *const *)left, *(const char *const *)right);
}

static int visit_one(struct job *job, job_visitor *visit, void *context)
{
	struct problem cause;
	int error = job_ask(job, (struct job_request){.verb = JOB_MEASURE}, &cause);

	if (error == -ENOENT || error == -EPERM)
		return 0;
	error = error ?: visit(context, job, &cause);
	if (error)
		log_error("%s", cause.text);
	return error;
}

int jobs_visit(struct agent *agent, job_visitor *visit, void *context, struct problem *problem)
{
	json_auto_t *names = json_array();
	struct attr all;
	size_t failures = 0;
	int error = agent_look_up(agent, JOBS_DIRECTORY, &all)
			    ?: agent_list(agent, all.id, add_name, names);
	size_t count = json_array_size(names);
	AUTO_FREE const char **ids = calloc(count + 1, sizeof(*ids));

	if (error == -ENOENT)
		return 0;
	if (error || !ids)
		return problem_set(problem, error ?: -ENOMEM,
				   "cannot list the jobs: %s; see 'spillway status'",
				   strerror(error ? -error : ENOMEM));
	for (size_t i = 0; i < count; i++)
		ids[i] = json_string_value(json_array_get(names, i));
	qsort(ids, count, sizeof(*ids), in_order);
	for (size_t i = 0; i < count && agent->is_open; i++) {
		AUTO_JOB struct job job = {.agent = agent, .id = ids[i]};
		int outcome = visit_one(&job, visit, context);

		failures += outcome != 0;
		error = outcome && (!error || error == -EMEDIUMTYPE) ? outcome : error;
	}
	return error ? problem_set(problem, error, "%zu of the jobs failed; see above", failures)
		     : 0;
}

#include "spillway/job/copying.h"

#include <errno.h>
#include <sys/stat.h>

#include "core/random.h"
#include "hadafs/client/orders.h"
#include "hadafs/staging.h"
#include "spillway/job/parents.h"

#define NOTING_PERIOD (2 * NS_PER_SECOND)
#define ASKING_PAUSE (20 * NS_PER_MS)
#define ABSENCE_LIMIT (600 * NS_PER_SECOND) /* of the server that leads a task */
#define DEPTH_MAX 256

struct copier {
	struct job *job;
	struct agent user;
	struct problem *problem;
};

static int ask(struct agent *agent, struct stage_request request, struct staging *staging,
	       struct wire *answer)
{
	static uint8_t asking[STAGE_REQUEST_SIZE + 8 * PATH_MAX], room[2 * NOTE_SIZE_MAX];
	struct wire given = wire_over(asking, sizeof(asking));

	request.version = STAGE_VERSION;
	code_stage_request((struct codec){&given, false}, &request);
	if (staging)
		code_staging((struct codec){&given, false}, staging);
	*answer = wire_over(room, sizeof(room));
	return order_ask(&agent->bridge, ORDER_STAGE, written(&given), answer);
}

static int judge(const struct tally *tally, struct wire notes, struct problem *problem)
{
	struct note note = {0};

	if (tally->state == TASK_DONE && !tally->failures)
		return 0;
	code_note((struct codec){&notes, true}, &note);
	if (tally->state == TASK_CANCELLED || notes.failed || note.kind != NOTE_FAILURE)
		return problem_set(problem, -EIO, "the copy of %s %s", tally->source,
				   tally->state == TASK_CANCELLED ? "was cancelled" : "failed");

	int length = (int)min(strlen(note.path), (size_t)200);
	const char *end = note.path + strlen(note.path) - length;

	if (tally->failures == 1)
		return problem_set(problem, -EIO, "%s: %s", end, note.cause);
	return problem_set(problem, -EIO, "%s: %s, and %ju more, which 'hadash wait %012jx' lists",
			   end, note.cause, (uintmax_t)tally->failures - 1, (uintmax_t)tally->id);
}

/* Waits for the record's task to end. */
static int follow(struct job *job, enum stage_verb verb, struct problem *problem)
{
	struct stage_request request = {
		.verb = verb, .task = job->progress.task, .server = UINT32_MAX};
	uint64_t heard = clock_now(), noted = 0;

	for (;; clock_sleep(ASKING_PAUSE)) {
		struct tally tally = {0};
		struct wire answer;
		int error = ask(job->agent, request, NULL, &answer);

		if ((error == -EHOSTDOWN || error == -EIO) && verb != STAGE_CANCEL &&
		    clock_now() < heard + ABSENCE_LIMIT)
			continue;
		code_tally((struct codec){&answer, true}, &tally);
		if (error || answer.failed)
			return problem_set(problem, error ?: -EPROTO,
					   "the server that was copying is lost");
		if (tally_has_ended(&tally))
			return judge(&tally, answer, problem);
		heard = clock_now();
		request.server = tally.server;
		if (verb == STAGE_CANCEL || heard < noted + NOTING_PERIOD ||
		    (tally.bytes == job->progress.bytes &&
		     tally.bytes_done == job->progress.bytes_done))
			continue;
		job->progress.bytes = tally.bytes;
		job->progress.bytes_done = tally.bytes_done;
		noted = heard;
		if (job_save(job, problem) == -ECANCELED)
			return -ECANCELED;
	}
}

void copy_cancel(struct job *job)
{
	if (job->progress.task)
		follow(job, STAGE_CANCEL, NULL);
}

static int start(struct copier *copier, struct staging *staging)
{
	struct progress *progress = &copier->job->progress;
	struct wire answer;

	progress->task = (random_id() & TASK_ID_MAX) ?: 1;
	progress->bytes = progress->bytes_done = 0;

	int error = job_save(copier->job, copier->problem);
	struct stage_request request = {.verb = STAGE_START, .task = progress->task};

	if (error)
		return error;

	/* The user has as many tasks as they may, as when an array's jobs all end together. */
	while ((error = ask(&copier->user, request, staging, &answer)) == -EUSERS)
		clock_sleep(NS_PER_SECOND);
	return error ? problem_set(copier->problem, error, "the server refused the copy: %s",
				   strerror(-error))
		     : 0;
}

struct search {
	struct agent *agent;
	uint64_t since;
	struct file_id directory;
	unsigned depth;
};

static int look_for_change(void *context, const struct entry *entry)
{
	struct search search = *(struct search *)context;
	struct request request = {OP_LOOKUP, .file.id = search.directory, .name = entry->name};
	struct reply reply = {.attr = entry->attr};
	const struct attr *attr = &reply.attr;

	if (++search.depth == DEPTH_MAX ||
	    (!attr->mode && bridge_call(&search.agent->bridge, &request, &reply)))
		return -EIO;
	search.directory = attr->id;
	if (S_ISDIR(attr->mode))
		return agent_list(search.agent, attr->id, look_for_change, &search);
	return time_in_ns(attr->ctime) >= search.since;
}

bool job_has_output(const struct job *job)
{
	AUTO_AGENT struct agent user = {0};
	struct credential room;
	struct attr top;

	if (job->progress.is_kept)
		return true;
	if (job->progress.state == JOB_STAGING_IN && !*job->progress.failure.text)
		return false;
	return agent_open(&user, job->agent->config, job_user(job, &room), NULL) ||
	       agent_look_up(&user, job_inner_path(job->id).text, &top) ||
	       agent_list(&user, top.id, look_for_change,
			  &(struct search){&user, job->progress.ready, top.id, 0});
}

/* Once its nodes have all detached, nothing is written behind a stage-out's back. */
bool job_needs_stage_out(const struct job *job)
{
	if (job->progress.state == JOB_STAGED_OUT && !job->progress.has_waited)
		return false;
	return plan_count_copies(&job->plan, true) && job_has_output(job);
}

/* A job that ended before it wrote anything has lost nothing. Otherwise the name may be a slip. */
static bool is_moot(struct copier *copier, struct path source)
{
	char *last = strchr(source.text, '\0') - 1;
	struct attr attr;

	if (*last == '/')
		*last = '\0';
	return agent_look_up(&copier->user, source.text, &attr) == -ENOENT &&
	       !job_has_output(copier->job);
}

/* As for rsync, the destination of several sources is a directory. Else one would replace another.
 */
static bool shares_destination(const struct plan *plan, const struct copying *copy)
{
	for (const struct copying *other = plan->copies; other < plan->copies + plan->copy_count;
	     other++)
		if (other != copy && other->is_out == copy->is_out &&
		    !strcmp(copy_destination(other), copy_destination(copy)))
			return true;
	return false;
}

static int copy_one(struct copier *copier, const struct copying *copy)
{
	const struct config *config = copier->user.config;
	const char *root = global_root_of(config, copy->global);
	struct path inner = path_format("%s/%s", job_inner_path(copier->job->id).text,
					strcmp(copy->inner, "./") ? copy->inner : "");

	if (!root)
		return problem_set(copier->problem, -EXDEV, "%s is not under [lwfs] mount in %s",
				   copy->global, config->path);

	/* A root itself is "", and what is in it "/". */
	const char *global = copy->global + strlen(root);

	global += *global == '/' && global[1];

	const char *source = copy->is_out ? inner.text : global;
	const char *target = copy->is_out ? global : inner.text;
	bool adds_slash = *target && shares_destination(&copier->job->plan, copy) &&
			  target[strlen(target) - 1] != '/';
	struct path destination = path_format("%s%s", target, adds_slash ? "/" : "");
	struct staging staging = {
		.kind = copy->is_out ? STAGING_OUT : STAGING_IN,
		.flags = STAGING_DETACH,
		.umask = 077,
		.hadafs_root = config->hadafs.service.mount ?: "",
		.global_root = root,
		.destination = destination.text,
		.sources = {1, &source},
	};

	if (copy->is_out && is_moot(copier, inner))
		return 0;
	if (copy->is_out)
		make_global_parents(&copier->user.acting, global);
	else
		make_parents(&copier->user.bridge, inner.text);
	return start(copier, &staging) ?: follow(copier->job, STAGE_WATCH, copier->problem);
}

int copy_all(struct job *job, bool is_out, struct problem *problem)
{
	struct copier copier = {.job = job, .problem = problem};
	struct credential room;
	struct problem later;

	if (!plan_count_copies(&job->plan, is_out))
		return 0;

	int error = agent_open(&copier.user, job->agent->config, job_user(job, &room), problem);

	if (error)
		return error;

	/* An earlier run's task may be at work. What it has done is not done again below. */
	if (job->progress.task && follow(job, STAGE_WATCH, problem) == -ECANCELED)
		error = -ECANCELED;
	job->progress.step = 0;
	for (size_t i = 0; i < job->plan.copy_count && error != -ECANCELED; i++) {
		if (job->plan.copies[i].is_out != is_out || (error && !is_out))
			continue;
		job->progress.step++;

		int outcome = copy_one(&copier, &job->plan.copies[i]);

		error = error ?: outcome;
		copier.problem = error ? &later : problem;
	}
	job->progress.task = 0;
	agent_close(&copier.user);
	return error;
}

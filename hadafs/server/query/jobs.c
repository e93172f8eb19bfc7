/*
 * ORDER_JOB and ORDER_END_JOB; see hadafs/jobs.h. Once the caller is found to have the right, the
 * work is done as root, squashed or not. Nothing can be linked or moved into a job's directory, so
 * root finds nothing there that is not the job's.
 */
#include "hadafs/jobs.h"

#include <sys/xattr.h>

#include "core/setup/path.h"
#include "hadafs/server/mesh/answers.h"
#include "hadafs/server/query/orders.h"

#define PLAN_XATTR "trusted.spillway.plan"
#define PROGRESS_XATTR "trusted.spillway.progress"

static const struct credential root;

static int look_up(struct task *task, const struct found *directory, const char *name,
		   struct place *place, struct found *file)
{
	return find_place(task, &(struct file_ref){.id = directory->summary.attr.id}, name, place)
		       ?: find_at(task, place, file);
}

/* Finds it, or makes it like `model`. */
static int provide(struct task *task, const struct found *directory, const char *name,
		   const struct summary *model, struct found *file)
{
	struct place place = {0};
	int error = look_up(task, directory, name, &place, file);

	if (error != -ENOENT || !model || !place.directory.summary.attr.nlink)
		return error;

	struct summary summary = new_summary(task, &place.directory, model->attr.mode & S_IFMT);

	summary.attr.mode = model->attr.mode;
	summary.attr.uid = model->attr.uid;
	summary.attr.gid = model->attr.gid;
	if (model->flags & FILE_COUNTED) {
		summary.flags |= FILE_COUNTED;
		summary.quota = summary.attr.id.ino;
		summary.capacity = model->capacity;
	}
	error = create_at(task, &place, &summary, file);
	return error == -EEXIST ? -ERESTART : error;
}

/* Anyone can make a name in the root, so this one is trusted only if it is root's alone. */
static int find_all_jobs(struct task *task, bool makes, struct found *all)
{
	const struct found top = {.summary.attr.id = ROOT_ID};
	const struct summary model = {.attr.mode = S_IFDIR | 0755};
	const struct attr *attr = &all->summary.attr;
	int error = provide(task, &top, JOBS_DIRECTORY, makes ? &model : NULL, all);

	if (error || (S_ISDIR(attr->mode) && !attr->uid && !(attr->mode & (S_IWGRP | S_IWOTH))))
		return error;
	return makes ? -ENOTDIR : -ENOENT;
}

static int find_job(struct task *task, const struct job_request *asked, struct found *job)
{
	const struct summary model = {
		.attr = {.mode = S_IFDIR | 0700, .uid = asked->uid, .gid = asked->gid},
		.flags = FILE_COUNTED,
		.capacity = asked->capacity};
	bool makes = asked->verb == JOB_MAKE;
	struct found all;
	int error = find_all_jobs(task, makes, &all)
			    ?: provide(task, &all, asked->id, makes ? &model : NULL, job);

	if (!error && job->summary.quota != ino_of(job))
		return makes ? -EEXIST : -ENOENT;
	return error;
}

static int call_home(struct task *task, const struct found *job, struct request request,
		     struct reply *reply)
{
	request.file.id = job->summary.attr.id;

	int error = restart_if_moved(
		task, job, member_call(task->group, job->home, &request, reply, &task->patience));

	return error == -ESTALE ? -ENOENT : error;
}

static int write_text(struct task *task, const struct found *job, const char *name, uint32_t flags,
		      const char *text)
{
	struct request sync = question(ASK_SYNC, 0);
	int error = call_home(task, job,
			      (struct request){OP_SETXATTR, flags, .name = name, .data = text,
					       .data_length = (uint32_t)strlen(text)},
			      &(struct reply){0});

	sync.length = 0;
	return error && error != -EEXIST ? error
					 : member_call(task->group, job->home, &sync,
						       &(struct reply){0}, &task->patience);
}

static int read_text(struct task *task, const struct found *job, const char *name, char *text)
{
	struct reply reply = {.data = text};
	int error = call_home(task, job,
			      (struct request){OP_GETXATTR, .name = name, .length = JOB_TEXT_MAX},
			      &reply);

	text[error ? 0 : reply.data_length] = '\0';
	return error == -ENODATA ? 0 : error;
}

static int furnish(struct task *task, const struct found *job, const struct job_request *asked)
{
	const struct summary model = {
		.attr = {.mode = S_IFDIR | 0700, .uid = asked->uid, .gid = asked->gid}};
	struct found data;

	if (job->summary.attr.uid != asked->uid)
		return -EEXIST;
	return provide(task, job, JOB_DATA, &model, &data)
		       ?: write_text(task, job, PLAN_XATTR, XATTR_CREATE, asked->text);
}

static int enter(struct task *task, const struct found *job, const char *node)
{
	struct found nodes, mark;

	return provide(task, job, JOB_NODES, &(struct summary){.attr.mode = S_IFDIR | 0755}, &nodes)
		       ?: provide(task, &nodes, node,
				  &(struct summary){.attr.mode = S_IFREG | 0444}, &mark);
}

static int leave(struct task *task, const struct found *job, const char *node)
{
	struct place place;
	struct found mark;
	int error = look_up(task, job, path_format(JOB_NODES "/%s", node).text, &place, &mark);

	return error == -ENOENT ? 0 : error ?: remove_at(task, &place, &mark);
}

static int measure(struct task *task, const struct found *job, struct job_facts *facts)
{
	struct place place;
	struct found nodes;
	int error = look_up(task, job, JOB_NODES, &place, &nodes);

	facts->used = capacity_used(task, ino_of(job));
	if (error)
		return error == -ENOENT ? 0 : error;

	struct request request = question(ASK_SHARE, ino_of(&nodes));
	AUTO_FREE struct survey *shares = survey(task->group, NULL, 0, &request, NULL);

	for (size_t i = 0; i < shares->count; i++) {
		struct share share = {.entries = 1}; /* one that is away may know of a node */

		if (!shares->answers[i].status)
			code_share((struct codec){&shares->answers[i].wire, true}, &share);
		facts->nodes += share.entries;
	}
	return 0;
}

static int carry_out(struct task *task, const struct job_request *asked, const struct found *job,
		     struct job_facts *facts)
{
	switch (asked->verb) {
	case JOB_MEASURE:
		return measure(task, job, facts);
	case JOB_NOTE:
		return write_text(task, job, PROGRESS_XATTR, 0, asked->text);
	case JOB_MAKE:
		return furnish(task, job, asked);
	case JOB_ENTER:
		return enter(task, job, asked->text);
	case JOB_LEAVE:
		return leave(task, job, asked->text);
	default:
		return 0;
	}
}

static int vet(struct wire given, struct job_request *asked)
{
	code_job_request((struct codec){&given, true}, asked);
	if (asked->version != JOB_ORDER_VERSION)
		return -EPROTONOSUPPORT;
	if (!wire_finished(&given) || asked->verb < JOB_READ || asked->verb > JOB_LEAVE ||
	    !job_name_is_valid(asked->id) || !asked->text || strlen(asked->text) > JOB_TEXT_MAX ||
	    asked->capacity > INT64_MAX)
		return -EINVAL;
	return asked->verb < JOB_ENTER || job_name_is_valid(asked->text) ? 0 : -EINVAL;
}

/* `task` becomes root's. */
static int admit(struct task *task, struct wire given, struct job_request *asked, struct found *job)
{
	static const struct request no_request;
	bool is_administrator = task->call->is_administrator;
	uid_t caller = task->caller->uid;
	int error = vet(given, asked);

	if (error || (asked->verb >= JOB_MAKE && !is_administrator))
		return error ?: -EPERM;
	task->caller = &root;
	task->request = &no_request;
	error = find_job(task, asked, job);
	return error ?: is_administrator || caller == job->summary.attr.uid ? 0 : -EPERM;
}

int jobs_serve(struct task *task, struct wire given, struct wire *answer)
{
	AUTO_FREE char *plan = must_realloc(NULL, JOB_TEXT_MAX + 1);
	AUTO_FREE char *progress = must_realloc(NULL, JOB_TEXT_MAX + 1);
	struct job_facts facts = {.plan = plan, .progress = progress};
	struct task as_root = *task;
	struct job_request asked;
	struct found job;
	int error = admit(&as_root, given, &asked, &job);

	error = error ?: carry_out(&as_root, &asked, &job, &facts);
	error = error ?: read_text(&as_root, &job, PLAN_XATTR, plan);
	error = error ?: read_text(&as_root, &job, PROGRESS_XATTR, progress);
	task->patience = as_root.patience;
	if (error)
		return error;
	facts.uid = job.summary.attr.uid;
	facts.gid = job.summary.attr.gid;
	facts.capacity = job.summary.capacity;
	facts.changed = job.summary.attr.ctime;
	clock_gettime(CLOCK_REALTIME, &facts.now);
	code_job_facts((struct codec){answer, false}, &facts);
	return 0;
}

/* The record is on the top directory, which goes last. */
int jobs_start_ending(struct task *task, struct wire given, struct stream **stream)
{
	uint8_t room[4 * (sizeof(JOBS_DIRECTORY) + JOB_ID_MAX)];
	struct wire erasure = wire_over(room, sizeof(room));
	struct task as_root = *task;
	struct job_request asked;
	struct found job;
	int error = admit(&as_root, given, &asked, &job);

	if (error)
		return error;
	wire_put_string(&erasure, path_format(JOBS_DIRECTORY "/%s", asked.id).text);
	wire_put_string(&erasure, asked.id);
	error = erase_start(&as_root, wire_over(room, wire_used(&erasure)), stream);
	if (!error)
		(*stream)->user = &root;
	return error;
}

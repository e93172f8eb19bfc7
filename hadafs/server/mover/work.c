/*
 * A batch of files goes through its steps together: each is copied under a temporary name, all are
 * synced, those whose source has not changed are renamed, and the names are synced. Only then does
 * --move remove anything.
 */
#include "hadafs/server/mover/copy.h"

/* A mount tells of a close only after the program has gone on. */
#define CLOSE_DELAY NS_PER_SECOND

static void fail(struct work *work, struct copy *copy, int error)
{
	if (!error)
		return;
	copy->result = (struct result){work->sides.source_failed ? VERDICT_SOURCE_FAILED
								 : VERDICT_DESTINATION_FAILED,
				       (uint32_t)-error, 0};
	if (error == -ENOSPC || error == -EDQUOT)
		work->no_room = error;
	if (copy->temporary.text[0])
		side_remove(&work->sides.to, copy->job.to, copy->temporary.text, S_IFREG);
	copy->temporary.text[0] = '\0';
}

static bool is_pending(const struct work *work, const struct copy *copy)
{
	return !copy->result.error && copy->source.mode && (copy->temporary.text[0] || work->moves);
}

static int check_unchanged(struct work *work, const struct copy *copy)
{
	const struct attr *before = &copy->source, *now = &copy->now->attr;
	bool is_same = file_id_equal(before->id, now->id) && before->size == now->size &&
		       time_equal(before->mtime, now->mtime) &&
		       time_equal(before->ctime, now->ctime);
	int error = work_check_source(work, copy->now);

	return side_blame(&work->sides.from,
			  error == -ENOENT || (!error && !is_same) ? -ESOURCE_CHANGED : error);
}

static void examine_pending(struct work *work)
{
	for (size_t i = 0; i < work->count; i++)
		if (!is_pending(work, &work->copies[i]))
			work->subjects[i].error = -ECANCELED;
	subjects_examine(&work->sides.from, work->subjects, work->count);

	uint64_t start = clock_now();

	for (size_t i = 0; work->moves && i < work->count; i++)
		subject_await_writers(&work->sides.from, &work->subjects[i], start,
				      &work->errand->is_recalled);
}

static int publish(struct work *work, struct copy *copy)
{
	int error = check_unchanged(work, copy);

	if (!error && copy->temporary.text[0])
		error = temporary_publish(&work->sides.to, copy->job.to, copy->temporary.text,
					  copy->job.new_name);
	if (!error)
		copy->temporary.text[0] = '\0';
	return error;
}

/* What the disk has, where that can be told from what a cache has. */
static int confirm(struct work *work, struct copy *copy)
{
	struct side *to = &work->sides.to;
	AUTO_FREE char *path = path_join(copy->job.to.path, copy->job.new_name);
	AUTO_OPENED(file);
	struct attr attr;
	uint64_t digest;
	int error = side_look_up(to, copy->job.to, copy->job.new_name, &attr);

	if (error || !S_ISREG(copy->source.mode))
		return error;
	error = side_open(to, (struct file_ref){attr.id, path}, OPEN_READ, &file);
	if (error)
		return error;
	opened_drop_cache(&file);
	error = content_digest(work->errand, &file, attr.size, &digest);
	if (!error && (attr.size != copy->source.size || digest != copy->result.digest))
		return side_blame(to, -ECOPY_DIFFERS);
	return error;
}

/* The last look comes right before the removal. */
static int remove_source(struct work *work, struct copy *copy)
{
	struct side *from = &work->sides.from;
	int error = confirm(work, copy);

	if (error)
		return error;
	subjects_examine(from, copy->now, 1);
	subject_await_writers(from, copy->now, clock_now(), &work->errand->is_recalled);
	error = check_unchanged(work, copy);
	if (error || (copy->job.flags & JOB_HAS_LINKS))
		return error;
	return side_remove(from, copy->job.from, copy->job.name, S_IFREG);
}

static int sync_names(struct work *work)
{
	uint64_t last = 0;
	int error = 0;

	for (struct copy *copy = work->copies; !error && copy < work->copies + work->count;
	     copy++) {
		bool matters = copy->result.verdict == VERDICT_COPIED || is_pending(work, copy);

		if (!matters || copy->job.to.id.ino == last)
			continue;
		last = copy->job.to.id.ino;
		error = side_sync_directory(&work->sides.to, copy->job.to);
	}
	return error ?: side_settle(&work->sides.to);
}

static void examine_at_first(struct work *work)
{
	uint64_t start = clock_now(), deadline = start + CLOSE_DELAY;

	subjects_examine(&work->sides.from, work->subjects, work->count);
	for (struct subject *each = work->subjects; each < work->subjects + work->count; each++) {
		if (work->moves)
			subject_await_writers(&work->sides.from, each, start,
					      &work->errand->is_recalled);
		while (work->moves && (each->facts & FACT_WRITERS)) {
			bool is_late = clock_now() > deadline;

			clock_sleep(is_late ? 0 : CLOCK_TICK);
			subjects_examine(&work->sides.from, each, 1);
			if (is_late)
				break;
		}
	}
}

static void copy_files(struct work *work)
{
	struct copy *first = work->copies, *end = first + work->count;

	side_expect_syncs(&work->sides.to, work->count);
	examine_at_first(work);
	for (struct copy *copy = first; copy < end; copy++)
		fail(work, copy, copy_prepare(work, copy));
	if (work->is_dry)
		return;

	int error = side_settle(&work->sides.to);

	crash_point("copied");
	examine_pending(work);
	for (struct copy *copy = first; copy < end; copy++)
		if (is_pending(work, copy))
			fail(work, copy, side_blame(&work->sides.to, error) ?: publish(work, copy));
	crash_point("renamed");
	error = sync_names(work);
	for (struct copy *copy = first; copy < end; copy++) {
		if (error && (copy->result.verdict == VERDICT_COPIED || is_pending(work, copy)))
			fail(work, copy, side_blame(&work->sides.to, error));
		else if (is_pending(work, copy))
			fail(work, copy, remove_source(work, copy));
	}
}

static void take_jobs(struct work *work)
{
	for (struct job job = {0};
	     work->count < BATCH_JOBS_MAX && job_next(&work->errand->jobs, &job);)
		APPEND(work->copies, work->count)->job = job;
	work->subjects = must_realloc(NULL, (work->count + 1) * sizeof(*work->subjects));
	for (size_t i = 0; i < work->count; i++) {
		const struct job *job = &work->copies[i].job;

		work->copies[i].now = &work->subjects[i];
		work->subjects[i] = (struct subject){job->from, job->name, .attr.id = job->id,
						     .home = (uint16_t)job->home};
	}
}

void errand_work(struct errand *errand)
{
	const struct batch_head *head = &errand->head;
	struct work work = {
		.errand = errand,
		.is_dry = head->flags & STAGING_DRY_RUN,
		.moves = (head->flags & STAGING_MOVE) && !(head->flags & STAGING_DRY_RUN),
		.needs_closed = (head->flags & STAGING_MOVE) || head->kind == STAGING_DRAIN,
	};
	int error = sides_open(&work.sides, errand->mover, &head->user, head->kind);

	take_jobs(&work);

	bool has_parts = work.count && work.copies->job.kind == JOB_PART;

	if (!error && !has_parts)
		copy_files(&work);
	for (struct copy *copy = work.copies; copy < work.copies + work.count; copy++) {
		if (error)
			fail(&work, copy, error);
		else if (has_parts)
			fail(&work, copy,
			     content_copy_part(errand, &work.sides, &copy->job,
					       &copy->result.digest));
		BUFFER_CODE(&errand->results, RESULT_SIZE, code_result, &copy->result);
	}
	sides_close(&work.sides);
	free(work.copies);
	free(work.subjects);
}

/*
 * A batch of files goes through its steps together: each is copied under a temporary name, all are
 * synced, those whose source has not changed are renamed, and the names are synced. Only then does
 * --move remove anything.
 */
#include "hadafs/server/mover/content.h"
#include "hadafs/server/mover/likeness.h"
#include "lwfs/server/posix/posix.h"

/* A change within one tick of the kernel's clock for files may leave their times as they were. */
#define CLOCK_TICK (20 * NS_PER_MS)

/* A mount tells of a close only after the program has gone on. */
#define CLOSE_DELAY NS_PER_SECOND

#define ROOM_DELAY (3 * NS_PER_SECOND)

struct copy {
	struct job job;
	struct result result;
	struct subject *now;
	struct attr source; /* as it was before the copy */
	uint32_t facts;
	struct temporary temporary; /* empty if there is none */
};

struct work {
	struct errand *errand;
	struct sides sides;
	struct copy *copies;
	struct subject *subjects;
	size_t count;
	bool moves, is_dry, needs_closed;
	int no_room;	   /* -ENOSPC or -EDQUOT, once a copy has failed so */
	uint64_t room_due; /* by when the last copy that did not fit has given its room back */
};

/* The two ends of one copy, and its source's extended attributes. */
struct ends {
	char *from_path, *to_path;
	struct file_ref from, to;
	struct buffer xattrs;
};

static void ends_free(struct ends *ends)
{
	free(ends->from_path);
	free(ends->to_path);
	buffer_free(&ends->xattrs);
}

#define AUTO_ENDS(name) __attribute__((cleanup(ends_free))) struct ends name = {0}

static void aim(struct ends *ends, const struct copy *copy, const char *name)
{
	free(ends->to_path);
	ends->to.path = ends->to_path = path_join(copy->job.to.path, name);
}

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

static int has_same_content(struct work *work, struct copy *copy, struct ends *ends)
{
	uint64_t size = copy->source.size, digest;
	AUTO_OPENED(from);
	AUTO_OPENED(to);

	if (side_open(&work->sides.to, ends->to, OPEN_READ, &to) ||
	    content_digest(work->errand, &to, size, &digest))
		return false;

	int error = source_open(&work->sides.from, copy->now, ends->from_path, &from)
			    ?: content_digest(work->errand, &from, size, &copy->result.digest);

	if (error || digest != copy->result.digest)
		return error;
	return (work->moves ? opened_sync(&to) : 0) ?: true;
}

static int has_same_target(struct sides *sides, const struct ends *ends)
{
	char wanted[PATH_MAX], present[PATH_MAX];

	if (side_read_link(&sides->to, ends->to, present))
		return false;
	return side_read_link(&sides->from, ends->from, wanted) ?: strcmp(wanted, present) == 0;
}

/* Whether the destination can stay, with at most another owner, mode or time; or an error. */
static int can_stay(struct work *work, struct copy *copy, struct ends *ends,
		    const struct attr *present)
{
	const struct attr *wanted = &copy->source;
	AUTO_BUFFER(xattrs);

	if ((wanted->mode ^ present->mode) & S_IFMT)
		return false;
	if (xattrs_read(&work->sides.to, ends->to, &xattrs) ||
	    xattrs_differ(&ends->xattrs, &xattrs))
		return false;
	if (S_ISLNK(wanted->mode))
		return has_same_target(&work->sides, ends);
	if (!S_ISREG(wanted->mode))
		return wanted->rdev == present->rdev;
	if (wanted->size != present->size)
		return false;
	if (work->errand->head.flags & (STAGING_CHECKSUM | STAGING_MOVE))
		return has_same_content(work, copy, ends);
	return time_equal(wanted->mtime, present->mtime);
}

/* The export may have a mount of the group in it, which shows each file's own number. */
static bool is_one_file(const struct attr *a, const struct attr *b)
{
	return a->size == b->size && (a->id.ino ^ b->id.ino) % (UINT64_C(1) << POSIX_INO_BITS) == 0;
}

/* As can_stay(), and it brings those up to date. */
static int try_to_keep(struct work *work, struct copy *copy, struct ends *ends)
{
	struct side *to = &work->sides.to;
	struct attr present;

	if ((copy->job.flags & JOB_IS_NEW) ||
	    side_look_up(to, copy->job.to, copy->job.new_name, &present))
		return false;
	if ((work->errand->head.flags & STAGING_MOVE) && is_one_file(&copy->source, &present))
		return side_blame(&work->sides.from, -ESAME_FILE);
	aim(ends, copy, copy->job.new_name);
	ends->to.id = present.id;

	int stays = can_stay(work, copy, ends, &present);
	uint32_t differences = attr_differences(to, &copy->source, &present);

	if (stays <= 0 || !differences)
		return stays;
	copy->result.verdict = VERDICT_COPIED;

	/* Another user's file can't be changed, but may be replaced. */
	return work->is_dry || attr_write(to, ends->to, &copy->source, differences) == 0;
}

static int dress(struct side *to, const struct copy *copy, const struct ends *ends,
		 const struct attr *made)
{
	return xattrs_write(to, ends->to, &ends->xattrs, &(struct buffer){0})
		       ?: attr_write(to, ends->to, &copy->source,
				     SET_MTIME | attr_differences(to, &copy->source, made));
}

/* HADAFS is slow to refuse, since each write first waits for the room of deleted files. */
static int check_room(struct work *work, const struct copy *copy)
{
	struct side *to = &work->sides.to;
	uint64_t needed = min(copy->source.blocks * 512, copy->source.size);
	struct reply reply;

	while (work->no_room && to->is_hadafs &&
	       side_call(to, (struct request){OP_STATFS, .file = copy->job.to}, &reply) == 0 &&
	       reply.stats.blocks_available * reply.stats.block_size < needed) {
		if (clock_now() > work->room_due || errand_advance(work->errand, 0))
			return side_blame(to, work->no_room);
		clock_sleep(CLOCK_TICK);
	}
	return 0;
}

static void let_clock_tick(struct timespec changed)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	if (changed.tv_sec < now.tv_sec - 1 || changed.tv_sec > now.tv_sec)
		return;

	int64_t age = (now.tv_sec - changed.tv_sec) * (int64_t)NS_PER_SECOND + now.tv_nsec -
		      changed.tv_nsec;

	if (age >= 0 && age < (int64_t)CLOCK_TICK)
		clock_sleep(CLOCK_TICK - (uint64_t)age);
}

static int copy_plain(struct work *work, struct copy *copy, struct ends *ends)
{
	struct sides *sides = &work->sides;
	struct attr made;
	AUTO_OPENED(from);
	AUTO_OPENED(to);
	int error = check_room(work, copy)
			    ?: source_open(&sides->from, copy->now, ends->from_path, &from);

	error = error ?: side_create(&sides->to, copy->job.to, copy->temporary.text, &to, &made);
	if (error)
		return error;
	ends->to.id = made.id;
	let_clock_tick(copy->source.ctime);

	struct job whole = {.from = ends->from, .to = ends->to, .part.size = copy->source.size};

	error = content_copy(work->errand, &from, &to, whole, &copy->result.digest);
	if (error == -ENOSPC || error == -EDQUOT)
		work->room_due = clock_now() + ROOM_DELAY;
	return error ?: dress(&sides->to, copy, ends, &made) ?: opened_sync(&to);
}

static int copy_special(struct work *work, struct copy *copy, struct ends *ends)
{
	struct sides *sides = &work->sides;
	bool is_link = S_ISLNK(copy->source.mode);
	char target[PATH_MAX];
	struct reply reply;
	struct request request = {
		OP_MAKE, .file = copy->job.to, .name = copy->temporary.text,
		.target = is_link ? target : NULL,
		.attr = {.mode = (copy->source.mode & S_IFMT) | 0600, .rdev = copy->source.rdev}};
	int error = is_link ? side_read_link(&sides->from, ends->from, target) : 0;

	error = error ?: side_call(&sides->to, request, &reply);
	if (error)
		return error;
	ends->to.id = reply.attr.id;
	return dress(&sides->to, copy, ends, &reply.attr);
}

static int check_source(struct work *work, const struct subject *source)
{
	bool is_open = work->needs_closed &&
		       (source->facts & (FACT_WRITERS | (work->moves ? FACT_UNSURE : 0)));
	int error = S_ISDIR(source->attr.mode) ? -ESOURCE_CHANGED : is_open ? -ESOURCE_OPEN : 0;

	return side_blame(&work->sides.from, source->error ?: error);
}

/* An earlier run of the same move may have got there first. */
static bool was_moved(struct work *work, const struct copy *copy)
{
	struct attr attr;

	return work->moves && copy->now->error == -ENOENT &&
	       side_look_up(&work->sides.to, copy->job.to, copy->job.new_name, &attr) == 0;
}

/* A file's other names become links to this copy, so it must be of the file that was listed. */
static bool has_left_its_links(const struct copy *copy)
{
	const struct subject *now = copy->now;

	return (copy->job.flags & JOB_HAS_LINKS) &&
	       (now->error ? now->error == -ENOENT : !file_id_equal(now->attr.id, copy->job.id));
}

static int prepare(struct work *work, struct copy *copy)
{
	struct sides *sides = &work->sides;
	AUTO_ENDS(ends);

	if (has_left_its_links(copy))
		return side_blame(&sides->from, -ESOURCE_CHANGED);
	if (was_moved(work, copy))
		return 0;

	int error = errand_advance(work->errand, 0) ?: check_source(work, copy->now);

	if (error)
		return error;
	copy->source = copy->now->attr;
	copy->facts = copy->now->facts;
	ends.from_path = path_join(copy->job.from.path, copy->job.name);
	ends.from = (struct file_ref){copy->source.id, ends.from_path};
	if (copy->facts & FACT_XATTRS)
		error = xattrs_read(&sides->from, ends.from, &ends.xattrs);
	error = error ?: try_to_keep(work, copy, &ends);
	if (error)
		return min(error, 0);
	copy->result.verdict = VERDICT_COPIED;
	if (work->is_dry)
		return 0;
	copy->temporary =
		temporary_for(&sides->to, work->errand->head.run, copy->job.to, copy->job.new_name);
	aim(&ends, copy, copy->temporary.text);
	return (S_ISREG(copy->source.mode) ? copy_plain : copy_special)(work, copy, &ends);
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
	int error = check_source(work, copy->now);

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
		fail(work, copy, prepare(work, copy));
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
		if (error || has_parts)
			fail(&work, copy,
			     error
				     ?: content_copy_part(errand, &work.sides, &copy->job,
							  &copy->result.digest));
		BUFFER_CODE(&errand->results, RESULT_SIZE, code_result, &copy->result);
	}
	sides_close(&work.sides);
	free(work.copies);
	free(work.subjects);
}

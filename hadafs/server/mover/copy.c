#include "hadafs/server/mover/copy.h"

#include "lwfs/server/posix/posix.h"

#define ROOM_DELAY (3 * NS_PER_SECOND)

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

int work_check_source(struct work *work, const struct subject *source)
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

int copy_prepare(struct work *work, struct copy *copy)
{
	struct sides *sides = &work->sides;
	AUTO_ENDS(ends);

	if (has_left_its_links(copy))
		return side_blame(&sides->from, -ESOURCE_CHANGED);
	if (was_moved(work, copy))
		return 0;

	int error = errand_advance(work->errand, 0) ?: work_check_source(work, copy->now);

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

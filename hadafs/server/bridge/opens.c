/* An open is a hold at the file's home, and its pieces as they are needed. */
#include <utlist.h>

#include "hadafs/server/bridge/bridge.h"
#include "hadafs/server/store/pieces.h"
#include "hadafs/server/store/quotas.h"

/* The stripe after the last stands for the hold. */
static int reach(struct task *task, struct open *open, size_t stripe, bool makes)
{
	const struct summary *summary = &open->file.summary;
	bool is_hold = stripe == summary->stripe_count;
	struct handle *handle = is_hold ? &open->hold : &open->pieces[stripe];
	int error = -ERESTART;

	while (error == -ERESTART) {
		if (handle_is_open(handle))
			return 0;
		if (wait_for_mutex(&open->opening, &task->patience.waiter))
			return -EIO;

		struct file_id id =
			is_hold ? summary->attr.id : piece_handle(piece_of(summary, stripe));
		bool writes = is_hold ? open->flags & OPEN_WRITE
				      : makes && !(summary->made >> stripe & 1);
		uint32_t flags = writes ? OPEN_WRITE : 0;

		error = handle_is_open(handle)
				? 0
				: handle_open(task->group, handle, id, flags,
					      is_hold ? 0 : summary->quota, &task->patience);
		pthread_mutex_unlock(&open->opening);
		error = open_chase(task, open, error);
	}
	return error;
}

int hold_reach(struct task *task, struct open *open)
{
	return reach(task, open, open->file.summary.stripe_count, false);
}

int open_file(struct task *task, const struct found *file, uint32_t flags, struct open **result)
{
	const struct summary *summary = &file->summary;
	struct open *open =
		calloc(1, sizeof(*open) + summary->stripe_count * sizeof(struct handle));

	if (!open)
		return -ENOMEM;
	open->file = *file;
	open->flags = flags;
	open->hold.member = file->home;
	pthread_mutex_init(&open->opening, NULL);
	pthread_mutex_init(&open->appending, NULL);
	for (uint32_t i = 0; i < summary->stripe_count; i++)
		open->pieces[i].member = summary->stripes[i];

	int error = hold_reach(task, open);

	if (error) {
		free(open);
		return error;
	}
	*result = open;

	LOCKED(&task->bridge->listing_opens);
	DL_APPEND(task->bridge->opens, open);
	return 0;
}

static bool unlist(struct bridge *bridge, struct open *open)
{
	LOCKED(&bridge->listing_opens);
	open->is_closed = true;
	if (!open->is_being_followed)
		DL_DELETE(bridge->opens, open);
	return !open->is_being_followed;
}

void open_close(struct group *group, struct open *open)
{
	if (!unlist(container_of(group, struct bridge, group), open))
		return;
	for (uint32_t i = 0; i < open->file.summary.stripe_count; i++)
		handle_close(group, &open->pieces[i]);
	if (open->pin.file || open->pin.allowed)
		pin_remove(&group->store, &open->pin);
	handle_close(group, &open->hold);
	free(open);
}

/* A home that has restarted has lost the locks, which only the client can know what to do about. */
int hold_call(struct task *task, struct open *open, struct request *request, struct reply *reply)
{
	for (;;) {
		if (open->has_lost_locks || (!handle_is_open(&open->hold) && open->has_locked))
			return -ENOTOKEN;

		int error = hold_reach(task, open)
				    ?: open_chase(task, open,
						  handle_call(task->group, &open->hold, request,
							      reply, &task->patience));

		if (error != -ENOTOKEN && error != -ERESTART)
			return error;
		open->is_marked = false;
	}
}

int open_announce(struct task *task, struct open *open)
{
	if (!(open->flags & OPEN_WRITE))
		return 0;

	struct request request = {.op = open->is_marked || open->has_written ? OP_MARK : OP_FLUSH};
	int error = hold_call(task, open, &request, &(struct reply){0});

	/* It writes nothing more, but its client may open the file again. */
	if (error == -ENOTOKEN) {
		open->has_lost_locks = true;
		error = hold_reach(task, open);
	}
	return error;
}

void open_hand_over(struct task *task, struct open *open)
{
	struct request request = {.op = OP_MARK, .flags = MARK_MOVING};

	if (open->flags & OPEN_WRITE)
		handle_call(task->group, &open->hold, &request, &(struct reply){0},
			    &task->patience);
}

int piece_reach(struct task *task, struct open *open, size_t stripe, bool makes)
{
	int error = reach(task, open, stripe, makes);
	bool was_made = open->file.summary.made >> stripe & 1;

	/* What is lost must not read as a hole. */
	return error == -ENOENT && (was_made || makes) ? -EIO : error;
}

/*
 * Follows a sync of a piece. Writes that it did not reach went to that member in an earlier boot,
 * or else to one that the piece has left since, and the move has synced those.
 */
static int check_synced(struct handle *piece, uint64_t site, uint64_t began)
{
	unsynced_clear(&piece->unsynced, site, began);
	for (uint64_t other; (other = unsynced_next(&piece->unsynced, began));) {
		if (site_at(piece->member, other) == other)
			return -EIO;
		unsynced_clear(&piece->unsynced, other, began);
	}
	return 0;
}

static int call_piece(struct task *task, struct open *open, size_t stripe, bool makes,
		      struct request request, struct reply *reply)
{
	struct handle *piece = &open->pieces[stripe];
	uint64_t began = request.op == OP_FSYNC ? clock_now() : 0;
	int error;

	do {
		error = piece_reach(task, open, stripe, makes)
				?: open_chase(task, open,
					      handle_call(task->group, piece, &request, reply,
							  &task->patience));
	} while (error == -ENOTOKEN || error == -ERESTART);
	request.site = error || piece->own ? 0 : site_at(piece->member, reply->site);
	unsynced_note_request(&piece->unsynced, &request);
	if (request.op == OP_FSYNC && (!error || error == -ENOENT))
		return check_synced(piece, request.site, began) ?: error;
	return error;
}

/* A write may take less than its cost, so it is tried with whatever room there is. */
int piece_call(struct task *task, struct open *open, size_t stripe, bool makes,
	       struct request request, struct reply *reply)
{
	uint64_t quota = open->file.summary.quota;

	for (int verdict = 0;;) {
		int error = call_piece(task, open, stripe, makes, request, reply);

		if (error != -EDQUOT || !quota || verdict)
			return error;
		verdict = capacity_make_room(task, quota, open->pieces[stripe].member,
					     quota_cost(UINT64_MAX, request_growth(&request)));
		if (verdict == -EAGAIN)
			verdict = patience_pause(&task->patience);
		else if (!verdict && clock_now() > task->patience.waiter.deadline)
			verdict = -EIO;
		if (verdict && verdict != -EDQUOT)
			return verdict;
	}
}

int open_prepare(struct task *task, struct open *open, uint32_t access)
{
	struct reply reply = {0};

	if (open->has_lost_locks)
		return -ENOTOKEN;
	if (is_directory(&open->file))
		return -EISDIR;
	if (!(open->flags & access))
		return -EBADF;

	/* A home that lost power may have lost the mark. */
	unsigned sessions = task->group->members[open->hold.member].sessions;

	if (access == OPEN_WRITE && (!open->is_marked || open->marked_after != sessions)) {
		struct request mark = {
			.op = OP_MARK,
			.flags = (is_root(task) ? 0 : MARK_CLEARS_SET_ID) |
				 (task->call && task->call->is_unwatched ? MARK_UNWATCHED : 0)};
		int error = hold_call(task, open, &mark, &reply);

		open->is_marked = !error;
		open->marked_after = sessions;
		open->has_written = true;
		return error;
	}

	/* The pieces would serve on, though the locks are gone. */
	if (open->has_locked && !open->hold.own)
		return hold_call(task, open, &(struct request){.op = OP_FLUSH}, &reply);
	return 0;
}

int open_describe(struct task *task, struct open *open, struct attr *attr)
{
	struct found file;

	for (;;) {
		note_home(task->bridge, ino_of(&open->file), open->file.home);

		int error = find_afresh(task, ino_of(&open->file), &file)
				    ?: describe(task, &file, attr);

		if (error != -ERESTART)
			return error;
		if (patience_pause(&task->patience))
			return -EIO;
	}
}

int bridge_fstat(struct task *task)
{
	return open_describe(task, task->call->open, &task->reply->attr);
}

static int check_open(const struct task *task, const struct attr *attr, uint32_t flags)
{
	bool reads = (flags & OPEN_READ) || !(flags & OPEN_WRITE); /* as O_RDONLY is 0 */
	unsigned wanted = (reads ? R_OK : 0) | (flags & (OPEN_WRITE | OPEN_TRUNCATE) ? W_OK : 0);

	if (S_ISDIR(attr->mode) && (wanted & W_OK))
		return -EISDIR;
	if (!S_ISDIR(attr->mode) && (flags & OPEN_DIRECTORY))
		return -ENOTDIR;
	if (!S_ISDIR(attr->mode) && !S_ISREG(attr->mode))
		return -ENXIO;
	if ((flags & OPEN_AGAIN) && is_owner(task, attr))
		return 0;
	return check_access(task, attr, wanted);
}

static int open_existing(struct task *task, const struct found *file)
{
	uint32_t flags = task->request->flags;
	struct open *open = NULL;
	int error = check_open(task, &file->summary.attr, flags);

	error = error ?: open_file(task, file, flags & OPEN_TRUNCATE ? OPEN_WRITE : flags, &open);
	if (error)
		return error;
	if (flags & OPEN_TRUNCATE)
		error = open_truncate(task, open, 0)
				?: open_describe(task, open, &task->reply->attr);
	else
		error = describe(task, file, &task->reply->attr);
	open->flags = flags;
	if (error)
		open_close(task->group, open);
	else
		task->call->open = open;
	return error;
}

int bridge_open(struct task *task)
{
	struct found file;

	return find_file(task, &task->request->file, &file) ?: open_existing(task, &file);
}

int bridge_create(struct task *task)
{
	uint32_t flags = task->request->flags;
	struct open *open = NULL;
	struct place place;
	struct found file;
	int error = find_place(task, &task->request->file, task->request->name, &place);

	if (error)
		return error;
	error = make_file(task, &place, S_IFREG, &file);
	if (error == -EEXIST && !(flags & OPEN_EXCLUSIVE)) {
		error = find_at(task, &place, &file);
		if (!error && !S_ISREG(file.summary.attr.mode))
			return -ESTALE; /* the client looks again */
		error = error ?: open_existing(task, &file);
		return error == -ENOENT || error == -ESTALE ? -ERESTART : error;
	}
	error = error ?: open_file(task, &file, flags, &open);
	task->call->open = open;

	/* It was removed before it could be opened. */
	return error == -ESTALE ? -ERESTART : error;
}

int bridge_lock(struct task *task)
{
	struct open *open = task->call->open;
	struct request request = *task->request;
	uint32_t needed = request.lock.type == LOCK_TYPE_EXCLUSIVE ? OPEN_WRITE : OPEN_READ;
	bool takes = request.op != OP_TEST_LOCK && request.lock.type != LOCK_TYPE_NONE;

	if (request.op == OP_LOCK && takes && !(open->flags & needed))
		return -EBADF;
	if (request.op == OP_FLOCK)
		request.lock.owner = 0;

	int error = hold_call(task, open, &request, task->reply);

	if (!error && takes)
		open->has_locked = true;
	return error;
}

/* Requests that concern all of a file's pieces. The file is as long as the longest of them. */
#include <linux/falloc.h>

#include "hadafs/server/bridge/bridge.h"
#include "hadafs/server/store/pieces.h"

/* After so many full stripes, the end of the file will do for its next hole. */
#define HOLE_SEARCH_STRIPES 4096

/* Adds to `*reached` the pieces that exist. */
static int call_each_piece(struct task *task, struct open *open, struct request request,
			   unsigned *reached)
{
	for (size_t i = 0; i < open->file.summary.stripe_count; i++) {
		struct reply reply = {0};
		int error = piece_call(task, open, i, false, request, &reply);

		if (error && error != -ENOENT)
			return error;
		*reached += !error;
	}
	return 0;
}

/* A file whose content is lost can start again. */
static int remake_lost_pieces(struct task *task, struct open *open)
{
	struct summary *summary = &open->file.summary;
	uint64_t made = summary->made;
	int error = 0;

	summary->made = 0;
	for (size_t i = 0; !error && i < summary->stripe_count; i++)
		error = made >> i & 1 ? piece_reach(task, open, i, true) : 0;
	summary->made = made;
	return error;
}

static int cut(struct task *task, struct open *open, uint64_t size)
{
	unsigned reached = 0;
	int error = open_prepare(task, open, OPEN_WRITE);

	if (!error && size)
		error = piece_reach(task, open, stripe_at(open, size - 1), true);
	error = error
			?: call_each_piece(task, open,
					   (struct request){.op = OP_TRUNCATE, .length = size},
					   &reached);
	if (error || reached)
		return error;
	return set_attributes(task, &open->file, SET_MTIME_NOW, &(struct summary){0});
}

int open_truncate(struct task *task, struct open *open, uint64_t size)
{
	return (size ? 0 : remake_lost_pieces(task, open)) ?: cut(task, open, size);
}

int bridge_truncate(struct task *task)
{
	struct open *open = task->call->open;
	int error = cut(task, open, task->request->length);

	return error == -EBADF ? -EINVAL : error ?: open_describe(task, open, &task->reply->attr);
}

int bridge_allocate(struct task *task)
{
	struct open *open = task->call->open;
	struct request request = *task->request;
	uint64_t end = request.offset + request.length;
	struct reply reply = {0};
	unsigned reached = 0;
	int error = end > INT64_MAX ? -EFBIG : open_prepare(task, open, OPEN_WRITE);

	if (!error && (request.flags & FALLOC_FL_PUNCH_HOLE))
		return call_each_piece(task, open, request, &reached);

	/* Stripe by stripe, one that is too large would fill every member before it failed. */
	if (!error && open->file.summary.stripe_count > 1 && bridge_statfs(task) == 0 &&
	    request.length / task->reply->stats.block_size > task->reply->stats.blocks_available)
		return -ENOSPC;
	for (; !error && request.offset < end; request.offset += request.length) {
		task->patience = patience_of(task->group);
		request.length = span_at(open, request.offset, end - request.offset);
		error = piece_call(task, open, stripe_at(open, request.offset), true, request,
				   &reply);
	}
	return error;
}

/* Gives `*found` = UINT64_MAX if the piece has nothing from there on. */
static int seek_in(struct task *task, struct open *open, size_t stripe, uint64_t offset,
		   uint64_t *found)
{
	struct request request = {.op = OP_SEEK, .flags = task->request->flags, .offset = offset};
	struct reply reply = {0};
	int error = piece_call(task, open, stripe, false, request, &reply);

	*found = error ? UINT64_MAX : reply.offset;
	return error == -ENOENT || error == -ENXIO ? 0 : error;
}

static int find_data(struct task *task, struct open *open, uint64_t *result)
{
	*result = UINT64_MAX;
	for (size_t i = 0; i < open->file.summary.stripe_count; i++) {
		uint64_t found;
		int error = seek_in(task, open, i, task->request->offset, &found);

		if (error)
			return error;
		*result = min(*result, found);
	}
	return *result == UINT64_MAX ? -ENXIO : 0;
}

static int find_hole(struct task *task, struct open *open, uint64_t *result)
{
	uint64_t offset = task->request->offset;
	struct attr whole;
	int error = open_describe(task, open, &whole);

	if (error || offset >= whole.size)
		return error ?: -ENXIO;
	for (unsigned i = 0; offset < whole.size && i < HOLE_SEARCH_STRIPES; i++) {
		uint64_t end = offset + span_at(open, offset, whole.size - offset);

		error = seek_in(task, open, stripe_at(open, offset), offset, result);
		if (*result == UINT64_MAX)
			*result = offset;
		if (error || *result < end)
			return error;
		offset = end;
	}
	*result = whole.size;
	return 0;
}

int bridge_seek(struct task *task)
{
	bool for_hole = task->request->flags & SEEK_FOR_HOLE;

	if (is_directory(&((struct open *)task->call->open)->file))
		return -EINVAL;
	return (for_hole ? find_hole : find_data)(task, task->call->open, &task->reply->offset);
}

/* Its names are in its home's log too, or were synced when they were made, as its directory was. */
int open_sync(struct task *task, struct open *open, uint32_t flags)
{
	struct request request = {.op = OP_FSYNC, .flags = flags};
	struct reply reply = {0};
	unsigned reached = 0;
	int error = call_each_piece(task, open, request, &reached)
			    ?: hold_call(task, open, &request, &reply);

	/* A home that lost power may have lost the mark, and would go by an old size. */
	if (!error && open->has_written && !open->is_marked)
		error = open_prepare(task, open, OPEN_WRITE)
				?: hold_call(task, open, &request, &reply);
	return error;
}

int bridge_fsync(struct task *task)
{
	struct open *open = task->call->open;
	struct request request = question(ASK_SYNC, 0);

	if (!is_directory(&open->file))
		return open_sync(task, open, task->request->flags);

	AUTO_FREE struct survey *all = survey_map(task->group, task->map, request, &task->patience);

	return survey_error(all);
}

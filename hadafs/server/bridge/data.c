/* Reading and writing, stripe by stripe. A file in the local layout has one endless stripe. */
#include "hadafs/server/bridge/bridge.h"
#include "hadafs/server/store/locks.h"
#include "hadafs/server/store/pieces.h"

/* One request copies no more, so that it can't hold a thread for minutes. */
#define COPY_MAX (64 * MIB)

size_t stripe_at(const struct open *open, uint64_t offset)
{
	const struct summary *summary = &open->file.summary;

	return summary->stripe_count > 1 ? offset / summary->stripe_size % summary->stripe_count
					 : 0;
}

uint64_t span_at(const struct open *open, uint64_t offset, uint64_t length)
{
	const struct summary *summary = &open->file.summary;

	if (summary->stripe_count <= 1)
		return length;
	return min(length, summary->stripe_size - offset % summary->stripe_size);
}

/*
 * Serves a range that is all in one piece of this member's, without a copy. Gives -EBUSY,
 * -EMOVED or -EDQUOT if that is not enough.
 */
static int serve_here(struct task *task, struct open *open, const struct request *request,
		      uint64_t length)
{
	size_t stripe = stripe_at(open, request->offset);
	struct call call = *task->call;

	if (open->pieces[stripe].member != task->group->self ||
	    span_at(open, request->offset, length) != length ||
	    piece_reach(task, open, stripe, request->op == OP_WRITE))
		return -EMOVED;
	call.request = request;
	call.open = open->pieces[stripe].own;
	return call.open ? piece_serve(&task->group->store, &call) : -EMOVED;
}

static bool is_served(int error)
{
	return error != -EBUSY && error != -EMOVED && error != -EDQUOT;
}

/* Gives the bytes read. A piece that ends early has a hole there, unless the file ends too. */
static ssize_t read_span(struct task *task, struct open *open, char *place, uint64_t offset,
			 uint64_t length, struct attr *whole)
{
	struct request request = {.op = OP_READ, .offset = offset, .length = length};
	struct reply reply = {.data = place};
	int error = piece_call(task, open, stripe_at(open, offset), false, request, &reply);
	size_t got = error ? 0 : reply.data_length;

	if (error && error != -ENOENT)
		return error;
	if (got == length || open->file.summary.stripe_count == 1)
		return (ssize_t)got;

	/* The size must be from before the read, or bytes written in between would be zeros. */
	if (!whole->mode) {
		error = open_describe(task, open, whole);
		if (error || whole->size > offset + got)
			return error ?: -ERESTART;
	}
	length = max(min(length, whole->size - min(whole->size, offset)), (uint64_t)got);
	memset(place + got, 0, length - got);
	return (ssize_t)length;
}

static ssize_t read_range(struct task *task, struct open *open, char *place, uint64_t offset,
			  uint64_t length)
{
	struct attr whole = {0};
	uint64_t done = 0;

	length = min(length, INT64_MAX - offset);
	while (done < length) {
		uint64_t span = span_at(open, offset + done, length - done);
		ssize_t got = read_span(task, open, place + done, offset + done, span, &whole);

		if (got == -ERESTART)
			continue;
		if (got < 0)
			return got;
		done += (uint64_t)got;
		if ((uint64_t)got < span)
			break;
	}
	return (ssize_t)done;
}

int bridge_read(struct task *task)
{
	const struct request *request = task->request;
	struct payload *payload = task->call->payload;
	struct open *open = task->call->open;
	int error = open_prepare(task, open, OPEN_READ);

	if (error)
		return error;
	error = serve_here(task, open, request, request->length);
	if (is_served(error)) {
		if (error || payload->length == request->length ||
		    open->file.summary.stripe_count == 1)
			return error;
		payload_clear(payload);
	}

	ssize_t got = read_range(task, open, payload->memory, request->offset, request->length);

	payload_filled(payload, (size_t)max(got, (ssize_t)0));
	return (int)min(got, (ssize_t)0);
}

/* Adds to `*done` what it wrote. */
static int write_range(struct task *task, struct open *open, const char *data, uint64_t offset,
		       uint64_t length, uint64_t *done)
{
	if (length > INT64_MAX - offset)
		return -EFBIG;
	for (uint64_t at = 0; at < length;) {
		struct reply reply = {0};
		struct request request = {
			.op = OP_WRITE,
			.offset = offset + at,
			.data = data + at,
			.data_length = (uint32_t)span_at(open, offset + at, length - at),
		};
		int error =
			piece_call(task, open, stripe_at(open, offset + at), true, request, &reply);

		if (error || !reply.count)
			return error ?: -EIO;
		at += reply.count;
		*done += reply.count;
	}
	return 0;
}

static int sync_if_asked(struct task *task, struct open *open)
{
	if (!(open->flags & (OPEN_SYNC | OPEN_DATA_SYNC)))
		return 0;
	return open_sync(task, open, open->flags & OPEN_SYNC ? 0 : FSYNC_DATA_ONLY);
}

int bridge_write(struct task *task)
{
	struct payload *payload = task->call->payload;
	struct open *open = task->call->open;
	struct request request = *task->request;
	uint64_t done = 0;

	/* An earlier attempt may have written some. */
	request.offset += request.data_length - payload->length;
	request.data_length = (uint32_t)payload->length;

	int error = open_prepare(task, open, OPEN_WRITE);

	if (error || !payload->length)
		return error;
	error = open->flags & (OPEN_SYNC | OPEN_DATA_SYNC)
			? -EBUSY
			: serve_here(task, open, &request, payload->length);
	if (is_served(error))
		return error;
	request.offset += request.data_length - payload->length;
	error = payload_flatten(payload)
			?: write_range(task, open, payload->data, request.offset, payload->length,
				       &done);

	/* Bytes that count as written are confirmed, whatever the error. */
	int unsynced = sync_if_asked(task, open);

	return unsynced ?: payload_skip(payload, done) ?: error;
}

static int set_append_lock(struct task *task, struct open *open, enum lock_type type)
{
	struct request request = {.op = OP_FLOCK,
				  .lock = {.owner = APPEND_LOCK_OWNER, .type = type}};
	struct reply reply = {0};
	int error;

	while ((error = hold_call(task, open, &request, &reply)) == -EAGAIN)
		if (patience_pause(&task->patience))
			return -EIO;
	return error;
}

/* No one piece knows where the file ends, so appenders take turns at its home. */
static int append_striped(struct task *task, struct open *open)
{
	const struct request *request = task->request;
	struct reply *reply = task->reply;
	struct attr whole;

	LOCKED(&open->appending);
	int error = set_append_lock(task, open, LOCK_TYPE_EXCLUSIVE);

	if (error)
		return error;
	error = open_describe(task, open, &whole);
	if (!error) {
		error = write_range(task, open, request->data, whole.size, request->data_length,
				    &reply->count);
		reply->offset = whole.size + reply->count;
	}
	task->patience = patience_of(task->group);
	set_append_lock(task, open, LOCK_TYPE_NONE);
	return reply->count ? 0 : error;
}

int bridge_append(struct task *task)
{
	struct open *open = task->call->open;
	int error = open_prepare(task, open, OPEN_WRITE);

	if (!error && open->file.summary.stripe_count == 1)
		error = piece_call(task, open, 0, true, *task->request, task->reply);
	else if (!error)
		error = append_striped(task, open);
	if (!error && sync_if_asked(task, open))
		return -EIO; /* and not one that would have it appended again */
	return error;
}

/* A copy within a file ends at its present end, and may not overlap. FUSE would see to both. */
static int fit_copy(struct task *task, struct open *file, uint64_t *length)
{
	uint64_t from = task->request->offset, to = task->request->other_offset;
	struct attr whole;
	int error = open_describe(task, file, &whole);

	if (error)
		return error;
	*length = min(task->request->length, whole.size - min(whole.size, from));
	return max(from, to) - min(from, to) < *length ? -EINVAL : 0;
}

int bridge_copy(struct task *task)
{
	const struct request *request = task->request;
	struct open *source = task->call->open, *destination = task->call->other_open;
	uint64_t length = request->length;
	uint64_t *done = &task->reply->count;
	char *buffer = task->call->payload->memory;
	int error = open_prepare(task, source, OPEN_READ)
			    ?: open_prepare(task, destination, OPEN_WRITE);

	if (!error && ino_of(&source->file) == ino_of(&destination->file))
		error = fit_copy(task, source, &length);
	length = min(length, COPY_MAX);
	while (!error && *done < length) {
		ssize_t got = read_range(task, source, buffer, request->offset + *done,
					 min(length - *done, PAYLOAD_MAX));

		if (got <= 0) {
			error = (int)got;
			break;
		}
		error = write_range(task, destination, buffer, request->other_offset + *done,
				    (uint64_t)got, done);
	}
	if (*done)
		return sync_if_asked(task, destination);

	/* The client would renew only the source's token. */
	return error == -ENOTOKEN ? -EIO : error;
}

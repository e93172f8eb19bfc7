#include "libio/loans.h"
#include "libio/report.h"
#include "libio/usage.h"

/* A file that has not read ahead for this long gives way to one that would. */
#define LOOKAHEAD_IDLE NS_PER_SECOND

#define SMALL_FILE (off_t)(128 * KIB)

void lookahead_release(struct file *file)
{
	struct lookahead *lookahead = file->lookahead;

	if (!lookahead)
		return;
	reader_stop(&lookahead->reader);
	file->lookahead = NULL;
	lookahead->owner = NULL;
}

static void evict_if_idle(struct lookahead *lookahead, uint64_t now)
{
	struct file *file = lookahead->owner;

	if (!file || lookahead->used_at + LOOKAHEAD_IDLE > now ||
	    pthread_mutex_trylock(&file->mutex))
		return;
	if (file->lookahead == lookahead)
		lookahead_release(file);
	file_unlock(file);
}

static void start_reading_ahead(struct file *file, uint64_t offset, bool by_loan)
{
	struct mount *mount = file->mount;
	uint64_t now = clock_now();

	for (size_t i = 0; i < READERS_PER_MOUNT && !file->lookahead; i++) {
		struct lookahead *lookahead = &mount->lookaheads[i];
		struct file *none = NULL;

		evict_if_idle(lookahead, now);
		if (!atomic_compare_exchange_strong(&lookahead->owner, &none, file))
			continue;
		file->lookahead = lookahead;
		reader_start(&lookahead->reader, &mount->client, file->token, offset,
			     mount->welcome.read_ahead);
		lookahead->reader.site = file->site;
		lookahead->reader.fetch = by_loan ? fetch_by_loan : NULL;
	}
}

/* Returns the reader that should serve a read at `offset`, if any. */
static struct reader *choose_reader(struct file *file, uint64_t offset, size_t size,
				    bool may_borrow)
{
	bool is_in_order = offset == file->next_read;
	bool gains = !may_borrow || size < UNBUFFERED_MIN;

	file->next_read = offset + size;
	if (file->lookahead && (!gains || !reader_covers(&file->lookahead->reader, offset) ||
				(may_borrow && !file->lookahead->reader.fetch)))
		lookahead_release(file);
	if (!file->lookahead && gains && is_in_order && (file->rights & MAY_READ_AHEAD) &&
	    !file->writes_in_flight && file->mount->welcome.read_ahead)
		start_reading_ahead(file, offset, may_borrow);
	if (!file->lookahead)
		return NULL;
	atomic_store_explicit(&file->lookahead->used_at, clock_now(), memory_order_relaxed);
	return &file->lookahead->reader;
}

struct source {
	struct client *client;
	uint64_t token;
	uint64_t site;
	struct reader *reader;
};

/* Short only at the end of the file. */
static ssize_t read_part(struct call *call, const struct source *source, char *place, size_t length,
			 uint64_t offset)
{
	size_t done = 0;

	if (source->reader && reader_covers(source->reader, offset))
		return reader_read(source->reader, place, length, offset, &call->waiter);
	while (done < length) {
		struct reply reply = {.data = place + done};
		struct request request = {
			.op = OP_READ,
			.token = source->token,
			.site = source->site,
			.offset = offset + done,
			.length = min(length - done, IO_MAX),
		};
		int error = client_call(source->client, &request, &reply, &call->waiter);

		if (error)
			return error;
		done += reply.data_length;
		if (reply.data_length < request.length)
			break;
	}
	return (ssize_t)done;
}

static ssize_t read_parts(struct call *call, const struct source *source,
			  const struct transfer *transfer, off_t offset)
{
	ssize_t done = 0;

	for (int i = 0; i < transfer->count; i++) {
		const struct iovec *part = &transfer->parts[i];

		if (!part->iov_len)
			continue;

		ssize_t got = read_part(call, source, part->iov_base, part->iov_len,
					(uint64_t)(offset + done));

		if (got < 0)
			return after_failure((int)got);
		done += got;
		if ((size_t)got < part->iov_len)
			break;
	}
	tally(TALLY_READ_BYTES, (uint64_t)done);
	return done;
}

/* Gives where the read starts, or what the call should return. */
static off_t prepare(struct call *call, struct file *file, const struct transfer *transfer,
		     size_t size)
{
	int error = stage_flush(call, file);

	if (error)
		return after_failure(error);

	off_t offset = transfer_reserve(transfer, size);

	return offset < 0 ? TO_KERNEL : offset;
}

ssize_t transfer_read(const struct transfer *transfer)
{
	CALL(call);
	size_t size = transfer_size(transfer);
	struct file *file = NULL;
	int error =
		size ? file_take(&call, transfer->fd, MAY_READ | transfer_rights(transfer), &file)
		     : TO_KERNEL;

	if (error)
		return error;

	off_t offset = prepare(&call, file, transfer, size);

	if (offset < 0) {
		file_unlock(file);
		return offset;
	}

	/* The first small reads are served by one request, which is all that a small file needs. */
	bool may_borrow =
		(size >= UNBUFFERED_MIN || offset >= SMALL_FILE || loan_is_held(&file->loan)) &&
		file_may_borrow(file, size);
	struct source source = {&file->mount->client, file->token, file->site,
				choose_reader(file, (uint64_t)offset, size, may_borrow)};
	struct loan_use use;

	if (may_borrow && !source.reader && file_borrow(&call, file, size, false, &use))
		return transfer_by_loan(&call, file, &use, transfer, offset);

	bool needs_mutex = source.reader || transfer->offset == AT_OWN_OFFSET;

	if (!needs_mutex)
		file_unlock(file);

	ssize_t result = read_parts(&call, &source, transfer, offset);

	transfer_give_back(transfer, size, result);
	file_count(file, READING, (uint64_t)offset, result);
	if (needs_mutex)
		file_unlock(file);
	return result;
}

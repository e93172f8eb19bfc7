#include "core/pages.h"
#include "libio/life.h"
#include "libio/loans.h"
#include "libio/report.h"
#include "libio/usage.h"

/* Above this, the copy into a ring costs more than waiting for the server does. */
#define STAGED_SIZE_MAX (256 * KIB)

/* A process that writes no more often than this is spared making a ring. */
#define WRITES_BEFORE_STAGING 2

struct sink {
	int fd;
	struct client *client;
	uint64_t token;
	uint64_t site;
	uint64_t epoch;
	struct stager *stager;
	ssize_t moved;	 /* around the kernel */
	bool has_failed; /* the rest goes through the kernel */
};

/* Gives how much of it was written, which is something, or an error. */
static ssize_t write_around(struct call *call, struct sink *sink, const char *data, size_t length,
			    off_t offset)
{
	if (sink->stager)
		return stager_write(sink->stager, data, length, (uint64_t)offset, &call->waiter)
			       ?: (ssize_t)length;

	struct reply reply = {0};
	struct request request = {
		.op = OP_WRITE,
		.token = sink->token,
		.site = sink->site,
		.epoch = sink->epoch,
		.offset = (uint64_t)offset,
		.data = data,
		.data_length = (uint32_t)min(length, IO_MAX),
	};
	int error = client_call(sink->client, &request, &reply, &call->waiter);

	return error ?: reply.count ? (ssize_t)min(reply.count, (uint64_t)length) : -EIO;
}

/* Its range is reserved, so after a failure it can't be handed back to the program's own call. */
static ssize_t write_some(struct call *call, struct sink *sink, const char *data, size_t length,
			  off_t offset)
{
	if (!sink->has_failed) {
		ssize_t written = write_around(call, sink, data, length, offset);

		if (written > 0) {
			tally(TALLY_WRITE_BYTES, (uint64_t)written);
			sink->moved += written;
		}
		if (written > 0 || after_failure((int)written) != TO_KERNEL)
			return written;
		sink->has_failed = true;
	}
	return KERNEL(pwrite64, sink->fd, data, length, offset);
}

static ssize_t write_parts(struct call *call, struct sink *sink, const struct transfer *transfer,
			   off_t offset)
{
	ssize_t done = 0;

	for (int i = 0; i < transfer->count; i++) {
		const char *data = transfer->parts[i].iov_base;

		for (size_t left = transfer->parts[i].iov_len; left;) {
			ssize_t written = write_some(call, sink, data, left, offset + done);

			if (written <= 0)
				return done ?: written;
			done += written;
			data += written;
			left -= (size_t)written;
		}
	}
	return done;
}

static ssize_t append_whole(struct call *call, struct sink *sink, const char *data, size_t size,
			    bool moves_offset)
{
	size_t done = 0;
	int error = 0;

	while (!error && done < size) {
		struct reply reply = {0};
		struct request request = {
			.op = OP_APPEND,
			.token = sink->token,
			.site = sink->site,
			.epoch = sink->epoch,
			.data = data + done,
			.data_length = (uint32_t)min(size - done, IO_MAX),
		};

		error = client_call(sink->client, &request, &reply, &call->waiter);
		if (error)
			break;
		done += reply.count;
		if (moves_offset)
			kernel_seek(sink->fd, (off_t)reply.offset, SEEK_SET);
		if (reply.count < request.data_length)
			break;
	}
	tally(TALLY_WRITE_BYTES, done);
	if (done || !error)
		return (ssize_t)done;
	return error == -EIO ? error : after_failure(error); /* it may have run */
}

/* The parts must land together. */
static ssize_t append(struct call *call, struct sink *sink, const struct transfer *transfer,
		      size_t size)
{
	bool moves_offset = transfer->offset == AT_OWN_OFFSET;

	if (transfer->count == 1)
		return append_whole(call, sink, transfer->parts->iov_base, size, moves_offset);

	char *gathered = size <= 8 * IO_MAX ? pages_alloc(size) : NULL;
	char *end = gathered;

	if (!gathered)
		return fall_back(FALLBACK_UNSUPPORTED);
	for (int i = 0; i < transfer->count; i++)
		if (transfer->parts[i].iov_len)
			end = mempcpy(end, transfer->parts[i].iov_base, transfer->parts[i].iov_len);

	ssize_t result = append_whole(call, sink, gathered, size, moves_offset);

	pages_free(gathered, size);
	return result;
}

/* Unlocks the file. */
static ssize_t write_and_wait(struct call *call, struct file *file, struct sink *sink,
			      const struct transfer *transfer, bool may_borrow)
{
	size_t size = transfer_size(transfer);
	bool appends = file->appends;
	struct loan_use use;
	const _Atomic uint64_t *standing = &file->mount->board->epochs[file->slot];
	int error = stage_pass(call, file);
	off_t offset = error || appends ? 0 : transfer_reserve(transfer, size);

	if (error || offset < 0) {
		file_unlock(file);
		return error ? after_failure(error) : TO_KERNEL;
	}
	if (may_borrow && file_borrow(call, file, size, true, &use))
		return transfer_by_loan(call, file, &use, transfer, offset);
	file->writes_in_flight++;
	file_unlock(file);

	ssize_t result = appends ? append(call, sink, transfer, size)
				 : write_parts(call, sink, transfer, offset);

	if (!appends)
		transfer_give_back(transfer, size, result);
	file_count(file, WRITING, appends ? USAGE_IN_ORDER : (uint64_t)offset,
		   appends ? result : sink->moved);

	/* Whoever ended the grant may have read around this write, and kept what they got. */
	if (*standing != sink->epoch)
		file_claim(call, transfer->fd, CLAIM_WRITING | CLAIM_WROTE);
	file->writes_in_flight--;
	return result;
}

static ssize_t write_staged(struct call *call, struct file *file, struct sink *sink,
			    const struct transfer *transfer, size_t size)
{
	/* This comes first: a process killed with a range reserved would leave a hole. */
	int error = stager_make_room(sink->stager, size, &call->waiter);

	if (error)
		return after_failure(error);

	off_t offset = transfer_reserve(transfer, size);

	if (offset < 0)
		return TO_KERNEL;

	ssize_t result = write_parts(call, sink, transfer, offset);

	transfer_give_back(transfer, size, result);
	file_count(file, WRITING, (uint64_t)offset, sink->moved);
	return result;
}

static bool is_worth_staging(size_t size)
{
	static atomic_uint small_writes;

	if (size > STAGED_SIZE_MAX || life_has_ended())
		return false;
	return small_writes >= WRITES_BEFORE_STAGING || small_writes++ >= WRITES_BEFORE_STAGING;
}

ssize_t transfer_write(const struct transfer *transfer)
{
	CALL(call);
	size_t size = transfer_size(transfer);
	uint32_t staging = is_worth_staging(size) ? MAY_STAGE : 0;
	struct file *file = NULL;
	int error = size ? file_take(&call, transfer->fd,
				     MAY_WRITE | staging | transfer_rights(transfer), &file)
			 : TO_KERNEL;

	if (error)
		return error;

	struct sink sink = {.fd = transfer->fd,
			    .client = &file->mount->client,
			    .token = file->token,
			    .site = file->site,
			    .epoch = file->epoch};

	lookahead_release(file);
	file->next_read = NOWHERE;

	bool may_borrow = !file->appends && file_may_borrow(file, size);

	if (may_borrow || !file->stage || !(file->rights & staging))
		return write_and_wait(&call, file, &sink, transfer, may_borrow);
	sink.stager = &file->stage->stager;

	ssize_t result = write_staged(&call, file, &sink, transfer, size);

	file_unlock(file);
	return result;
}

/*
 * Reads and writes on a volume. A write returns when the server has it, so it survives its process
 * and nothing can overtake it. Processes that share an offset move it with no lock, so one that is
 * killed, or a signal handler, holds nobody up.
 */
#include "libio/report.h"
#include "libio/unmounted/loans.h"
#include "libio/unmounted/tokens.h"
#include "libio/unmounted/usage.h"

/* Parts that are this small in all go in one request, as an append's always must. */
#define GATHERED_MAX (8 * IO_MAX)

struct movement {
	const struct transfer *transfer;
	bool writes;
	int rw_flags;
};

static ssize_t read_range(struct shadow *shadow, char *place, size_t length, uint64_t offset)
{
	ssize_t got = shadow_move_by_loan(shadow, place, length, offset, false);
	size_t done = 0;

	if (got != -EAGAIN)
		return got;
	while (done < length) {
		struct reply reply = {.data = place + done};
		struct request request = {.op = OP_READ,
					  .offset = offset + done,
					  .length = min(length - done, IO_MAX)};
		int error = shadow_ask(shadow, &request, &reply);

		if (error)
			return done ? (ssize_t)done : error;
		done += reply.data_length;
		if (reply.data_length < request.length)
			break;
	}
	return (ssize_t)done;
}

/* `*offset` is NOWHERE to append, and ends up behind the last byte. */
static ssize_t write_range(struct shadow *shadow, const char *data, size_t length, uint64_t *offset)
{
	enum op op = *offset == NOWHERE ? OP_APPEND : OP_WRITE;
	ssize_t put = op == OP_WRITE
			      ? shadow_move_by_loan(shadow, (void *)data, length, *offset, true)
			      : -EAGAIN;
	size_t done = 0;

	if (put != -EAGAIN) {
		*offset += (uint64_t)put;
		return put;
	}
	while (done < length) {
		struct reply reply = {0};
		struct request request = {
			.op = op,
			.offset = op == OP_WRITE ? *offset : 0,
			.data = data + done,
			.data_length = (uint32_t)min(length - done, IO_MAX),
		};
		int error = shadow_ask(shadow, &request, &reply);

		if (error || !reply.count)
			return done ? (ssize_t)done : error ?: -EIO;
		done += min(reply.count, (uint64_t)request.data_length);
		*offset = op == OP_APPEND ? reply.offset : *offset + reply.count;
	}
	return (ssize_t)done;
}

static ssize_t read_whole(struct shadow *shadow, char *place, size_t length, off_t at)
{
	_Atomic uint64_t *own = &shadow->record->offset;

	if (at != AT_OWN_OFFSET)
		return read_range(shadow, place, length, (uint64_t)at);
	for (uint64_t offset = *own;;) {
		ssize_t got = read_range(shadow, place, min(length, INT64_MAX - offset), offset);

		if (got <= 0 || atomic_compare_exchange_strong(own, &offset, offset + got))
			return got;
	}
}

/* Cuts `*length` as the kernel would for RLIMIT_FSIZE. */
static int heed_size_limit(struct shadow *shadow, uint64_t offset, size_t *length)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_FSIZE, &limit) < 0 || limit.rlim_cur == RLIM_INFINITY)
		return offset != NOWHERE && offset > INT64_MAX - *length ? -EFBIG : 0;
	if (offset == NOWHERE) {
		struct attr attr;
		int error = shadow_describe(shadow, &attr);

		if (error)
			return error;
		offset = attr.size;
	}
	if (offset >= limit.rlim_cur) {
		raise(SIGXFSZ);
		return -EFBIG;
	}
	*length = min(*length, limit.rlim_cur - offset);
	return 0;
}

static ssize_t write_whole(struct shadow *shadow, const char *data, size_t length, off_t at,
			   bool appends)
{
	_Atomic uint64_t *own = &shadow->record->offset;
	uint64_t offset = appends ? NOWHERE : at == AT_OWN_OFFSET ? *own : (uint64_t)at;
	bool reserves = !appends && at == AT_OWN_OFFSET;
	int error = heed_size_limit(shadow, offset, &length);

	if (error)
		return error;
	if (reserves)
		offset = atomic_fetch_add(own, length);

	uint64_t reserved_end = offset + length;
	ssize_t written = write_range(shadow, data, length, &offset);

	shadow->record->is_dirty = true;
	if (reserves && offset != reserved_end)
		atomic_compare_exchange_strong(own, &reserved_end, offset);
	if (appends && at == AT_OWN_OFFSET && written > 0)
		*own = offset;
	return written;
}

static ssize_t move_whole(struct shadow *shadow, const struct movement *movement, char *buffer,
			  size_t length, off_t at)
{
	bool appends = (shadow->record->flags & O_APPEND) || (movement->rw_flags & RWF_APPEND);

	return movement->writes ? write_whole(shadow, buffer, length, at, appends)
				: read_whole(shadow, buffer, length, at);
}

static ssize_t move_each_part(struct shadow *shadow, const struct movement *movement)
{
	const struct transfer *transfer = movement->transfer;
	ssize_t done = 0;

	for (const struct iovec *part = transfer->parts; part < transfer->parts + transfer->count;
	     part++) {
		off_t at = transfer->offset + (transfer->offset == AT_OWN_OFFSET ? 0 : done);
		ssize_t moved = part->iov_len ? move_whole(shadow, movement, part->iov_base,
							   part->iov_len, at)
					      : 0;

		if (moved < 0)
			return done ?: moved;
		done += moved;
		if ((size_t)moved < part->iov_len)
			break;
	}
	return done;
}

/* Copies the first `size` bytes of the parts to `whole`, or from it. */
static void copy_parts(const struct iovec *part, char *whole, size_t size, bool gathers)
{
	for (size_t done = 0; done < size; done += part->iov_len, part++) {
		size_t length = min(part->iov_len, size - done);

		if (length)
			memcpy(gathers ? whole + done : part->iov_base,
			       gathers ? part->iov_base : whole + done, length);
	}
}

static ssize_t move_parts(struct shadow *shadow, const struct movement *movement, size_t size)
{
	const struct transfer *transfer = movement->transfer;
	char *whole = transfer->count > 1 && size <= GATHERED_MAX ? pages_alloc(size) : NULL;

	if (!whole)
		return move_each_part(shadow, movement);
	if (movement->writes)
		copy_parts(transfer->parts, whole, size, true);

	ssize_t moved = move_whole(shadow, movement, whole, size, transfer->offset);

	if (!movement->writes && moved > 0)
		copy_parts(transfer->parts, whole, (size_t)moved, false);
	pages_free(whole, size);
	return moved;
}

/* For a transfer that transfer_size() makes nothing of. */
static int explain_empty(const struct transfer *transfer)
{
	if (transfer->count < 0 || transfer->count > IOV_MAX || transfer->offset < AT_OWN_OFFSET)
		return -EINVAL;
	for (int i = 0; i < transfer->count; i++)
		if (!transfer->parts || transfer->parts[i].iov_len)
			return transfer->parts && transfer->parts[i].iov_base ? -EINVAL : -EFAULT;
	return 0;
}

static ssize_t move(struct shadow *shadow, void *context)
{
	const struct movement *movement = context;
	size_t size = transfer_size(movement->transfer);

	if ((shadow->record->flags & O_ACCMODE) == (movement->writes ? O_RDONLY : O_WRONLY))
		return -EBADF;
	if (S_ISDIR(shadow->record->type))
		return -EISDIR;
	if (movement->rw_flags & ~(RWF_HIPRI | RWF_APPEND | RWF_SYNC | RWF_DSYNC))
		return -EOPNOTSUPP;

	ssize_t moved =
		size ? move_parts(shadow, movement, size) : explain_empty(movement->transfer);

	if (moved <= 0)
		return moved;
	tally(movement->writes ? TALLY_WRITE_BYTES : TALLY_READ_BYTES, (uint64_t)moved);
	shadow_count(shadow, movement->writes ? WRITING : READING,
		     movement->transfer->offset == AT_OWN_OFFSET
			     ? shadow->record->offset - (uint64_t)moved
			     : (uint64_t)movement->transfer->offset,
		     (size_t)moved);
	if (movement->writes && (movement->rw_flags & (RWF_SYNC | RWF_DSYNC)))
		return shadow_sync(shadow, 0) ?: moved;
	if (movement->writes && shadow->volume->service->consistency == CONSISTENCY_STRICT)
		return shadow_publish(shadow) ?: moved;
	return moved;
}

ssize_t unmounted_transfer(const struct transfer *transfer, bool writes, int rw_flags)
{
	return shadow_act(transfer->fd, false, move,
			  &(struct movement){transfer, writes, rw_flags});
}

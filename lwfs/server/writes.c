/*
 * A write from its frame to the back end. run_write() takes the data from the link, piece by piece.
 * A staged piece first loses the bytes that have been written already. write_piece() makes a plain
 * WRITE of each, which goes to the back end unless a fence has been raised since it was sent.
 */
#include "lwfs/server/writes.h"

int run_unless_fenced(struct exchange *exchange, struct call *call)
{
	if (!exchange->request.epoch || !exchange->open)
		return exchange_run(exchange, call);

	LOCKED(&exchange->open->staging);
	return exchange->request.epoch < exchange->open->fence ? -ECANCELED
							       : exchange_run(exchange, call);
}

int raise_fence(struct server_open *open, uint64_t epoch)
{
	LOCKED(&open->staging);
	open->fence = max(open->fence, epoch);
	return 0;
}

/* Writes the payload, which belongs `at` bytes into the request. Adds to `count` what it wrote. */
static int write_piece(struct exchange *exchange, uint64_t at, uint64_t *count)
{
	struct call call = exchange->call;
	struct request piece = {
		.op = OP_WRITE,
		.token = exchange->request.token,
		.offset = exchange->request.offset + at,
		.data_length = (uint32_t)call.payload->length,
	};

	call.request = &piece;

	int error = run_unless_fenced(exchange, &call);
	size_t written = piece.data_length - call.payload->length;

	*count += written;
	exchange_count(exchange, WRITING, written);
	return error;
}

/*
 * Staged bytes may arrive twice, by different connections: from their writer, and from the mount
 * when it can't wait for the writer. Each is written once and in order, whichever comes first.
 */
static int write_staged_piece(struct exchange *exchange, uint64_t at)
{
	struct server_open *open = exchange->open;
	struct payload *payload = exchange->call.payload;
	uint64_t position = exchange->request.position + at;
	int error = 0;

	LOCKED(&open->staging);
	open->applied = max(open->applied, exchange->request.floor);
	if (position > open->applied)
		return -ECANCELED; /* one before it failed */

	uint64_t known = open->applied - position;

	if (known < payload->length) {
		error = payload_skip(payload, known);
		if (!error)
			error = write_piece(exchange, at + known, &open->applied);
	}
	exchange->reply.offset = open->applied;
	return error;
}

int run_write(struct exchange *exchange)
{
	struct link *link = exchange->link;
	struct payload *payload = exchange->call.payload;
	bool staged = exchange->request.op == OP_WRITE_STAGED;
	uint64_t at = 0;
	int error;

	do {
		if (exchange->was_parked)
			payload_filled(payload, exchange->request.data_length);
		exchange->link_error =
			exchange->was_parked
				? exchange_receive_whole(exchange)
				: link->ops->receive_piece(link, payload,
							   stall_begin(&exchange->stall));
		if (exchange->link_error)
			return -EIO;

		size_t length = payload->length;

		error = staged ? write_staged_piece(exchange, at)
			       : write_piece(exchange, at, &exchange->reply.count);
		at += length;
	} while (!error && at < exchange->request.data_length);
	return exchange->reply.count ? 0 : error;
}

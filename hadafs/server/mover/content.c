#include "hadafs/server/mover/content.h"

#include <xxhash.h>

#define BLOCK (4 * KIB)

/* It stays in the processor's cache from the read, through the hash, to the write. */
#define CHUNK (256 * KIB)

/* A large file is copied, read back and sent to the disk by legs of this size. */
#define LEG (4 * MIB)
#define LEGS_UNDER_WAY 8

/* Servers that wrote smaller stripes side by side would fight over the file system's locks. */
#define SHARED_STRIPE_MIN (64 * KIB)
#define SHARED_STRIPES_MIN 4

struct stream {
	struct errand *errand;
	struct opened *from, *to; /* with no `to`, it only reads */
	struct part part;
	uint64_t digest;
	uint64_t offset;
	uint64_t written; /* the offset after the last write */
};

int source_open(struct side *side, const struct subject *source, const char *path,
		struct opened *file)
{
	bool is_at_hand = side->is_hadafs && (source->facts & FACT_ONE_PIECE) &&
			  source->holder == side->mover->group->self;

	if (is_at_hand && side_check_access(side, &source->attr, R_OK))
		return -EACCES;
	if (is_at_hand && !source->attr.size) {
		*file = (struct opened){.side = side};
		return 0;
	}
	if (is_at_hand && side_open_piece(side, source->attr.id, file) == 0)
		return 0;
	return side_open(side, (struct file_ref){source->attr.id, path}, OPEN_READ, file);
}

static bool is_zero(const char *data, size_t size)
{
	return !data[0] && memcmp(data, data + 1, size - 1) == 0;
}

static uint64_t hash_block(const char *data, size_t size, uint64_t offset)
{
	uint64_t both[] = {htole64(XXH3_64bits(data, size)), htole64(offset)};

	return XXH3_64bits(both, sizeof(both));
}

static int write_run(struct stream *stream, const char *data, size_t size, uint64_t offset)
{
	struct request request = {OP_WRITE, .offset = offset, .data = data,
				  .data_length = (uint32_t)size};

	if (!stream->to || !size)
		return 0;

	int error = opened_call(stream->to, request, NULL);

	stream->written = offset + size;
	return error ?: errand_advance(stream->errand, size);
}

static int take_chunk(struct stream *stream, const char *data, size_t size, uint64_t offset)
{
	size_t start = 0;
	int error = 0;

	for (size_t at = 0; !error && at < size; at += BLOCK) {
		size_t length = min(size - at, BLOCK);

		if (!is_zero(data + at, length)) {
			stream->digest += hash_block(data + at, length, offset + at);
			continue;
		}
		error = write_run(stream, data + start, at - start, offset + start);
		start = at + length;
	}
	return error ?: write_run(stream, data + start, size - start, offset + start);
}

/* Moves `*offset` on to the part's next byte, and returns how many follow in a row. */
static uint64_t next_span(const struct part *part, uint64_t *offset)
{
	uint64_t end = part->size;

	if (part->count > 1) {
		uint64_t stripe = *offset / part->stripe_size;

		stripe += (part->index + part->count - stripe % part->count) % part->count;
		*offset = max(*offset, stripe * part->stripe_size);
		end = min(end, (stripe + 1) * part->stripe_size);
	}
	return end - min(end, *offset);
}

static int skip_hole(struct stream *stream, uint64_t *offset)
{
	struct reply reply;
	int error = opened_call(stream->from, (struct request){OP_SEEK, .offset = *offset}, &reply);

	if (error == -ENXIO)
		*offset = stream->part.size;
	else if (!error)
		*offset = max(*offset, reply.offset / BLOCK * BLOCK);
	return error == -ENXIO || error == -EINVAL ? 0 : error;
}

/* Goes on until it has passed `end`. */
static int flow(struct stream *stream, uint64_t end)
{
	struct side *side = stream->from->side;
	uint64_t window = stream->to ? stream->errand->head.window : 0;
	uint64_t chunk = window ? min(max(window / BLOCK * BLOCK, BLOCK), CHUNK) : CHUNK;
	int error = 0;

	for (uint64_t span; !error && (span = next_span(&stream->part, &stream->offset)) &&
			    stream->offset < end;) {
		struct request request = {OP_READ, .offset = stream->offset,
					  .length = min(min(span, chunk), end - stream->offset)};
		struct reply reply;

		error = errand_advance(stream->errand, 0)
				?: opened_call(stream->from, request, &reply);
		if (error)
			return error;
		if (reply.data_length != request.length)
			return side_blame(side, side == &side->pair->from ? -ESOURCE_CHANGED
									  : -ECOPY_DIFFERS);
		stream->offset += request.length;
		error = is_zero(side->buffer, request.length)
				? skip_hole(stream, &stream->offset)
				: take_chunk(stream, side->buffer, request.length, request.offset);
	}
	return error;
}

int content_digest(struct errand *errand, struct opened *file, uint64_t size, uint64_t *digest)
{
	struct stream stream = {.errand = errand, .from = file, .part = {.size = size, .count = 1}};
	int error = flow(&stream, size);

	*digest = stream.digest;
	return error;
}

static int set_size(struct opened *file, uint64_t size)
{
	return opened_call(file, (struct request){OP_TRUNCATE, .length = size}, NULL);
}

static int copy_and_check(struct errand *errand, struct opened *from, struct opened *to,
			  struct part part, uint64_t *digest)
{
	struct stream copy = {.errand = errand, .from = from, .to = to, .part = part};
	struct stream check = {.errand = errand, .from = to, .part = part};
	uint64_t leg = LEG * part.count;
	int error = 0;

	while (!error && copy.offset < part.size) {
		uint64_t end = copy.offset + min(leg, part.size - copy.offset);

		check.offset = copy.offset; /* it may have taken what was yet to come for a hole */
		error = flow(&copy, end);
		if (!error && part.count == 1 && copy.written < end)
			error = set_size(to, part.size);
		error = error ?: flow(&check, end);
		if (!error && part.size > leg)
			error = opened_write_behind(to, end - min(end, LEGS_UNDER_WAY * leg));
	}
	*digest = copy.digest;
	return error ?: side_blame(to->side, copy.digest == check.digest ? 0 : -ECOPY_DIFFERS);
}

int content_copy_part(struct errand *errand, struct sides *sides, const struct job *job,
		      uint64_t *digest)
{
	AUTO_OPENED(from);
	AUTO_OPENED(to);
	int error = side_open(&sides->from, job->from, OPEN_READ, &from)
			    ?: side_open(&sides->to, job->to, OPEN_READ | OPEN_WRITE, &to);

	return error ?: copy_and_check(errand, &from, &to, job->part, digest) ?: opened_sync(&to);
}

static void offer_part(struct errand *errand, struct commission *commission, unsigned member,
		       struct job *job)
{
	AUTO_BUFFER(batch);

	BUFFER_CODE(&batch, BATCH_HEAD_SIZE_MAX, code_batch_head, &errand->head);
	BUFFER_CODE(&batch, JOB_SIZE_MAX, code_job, job);
	commission_offer(errand->mover, commission, member, &batch);
}

static int take_result(struct sides *sides, struct commission *commission, uint64_t *digest)
{
	struct result result = commission_result(commission);

	buffer_free(&commission->answer);
	*digest += result.digest;
	return side_blame(result.verdict == VERDICT_SOURCE_FAILED ? &sides->from : &sides->to,
			  -(int)result.error);
}

static int share_out(struct errand *errand, struct sides *sides, const struct summary *layout,
		     struct job job, uint64_t *digest)
{
	struct commission parts[STRIPES_MAX];
	uint32_t count = layout->stripe_count;
	int error = 0;

	job.kind = JOB_PART;
	job.part = (struct part){job.part.size, layout->stripe_size, count, 0};
	for (; job.part.index < count; job.part.index++)
		offer_part(errand, &parts[job.part.index], layout->stripes[job.part.index], &job);
	*digest = 0;
	for (uint32_t i = 0; count; i = count ? (i + 1) % count : 0) {
		uint64_t moved =
			parts[i].is_done ? 0 : commission_poll(errand->mover, &parts[i], error);
		int ended = errand_advance(errand, moved);

		error = error ?: ended;
		if (!parts[i].is_done)
			continue;

		bool blame = sides->source_failed;
		int failed = take_result(sides, &parts[i], digest);

		sides->source_failed = error ? blame : sides->source_failed;
		error = error ?: failed;
		parts[i] = parts[--count];
	}
	return error;
}

int content_copy(struct errand *errand, struct opened *from, struct opened *to, struct job whole,
		 uint64_t *digest)
{
	const struct summary *layout = opened_layout(to->side->is_hadafs ? to : from);
	uint64_t size = whole.part.size;

	if (layout && layout->stripe_count > 1 && layout->stripe_size >= SHARED_STRIPE_MIN &&
	    size / layout->stripe_size >= SHARED_STRIPES_MIN)
		return set_size(to, size)
			       ?: share_out(errand, to->side->pair, layout, whole, digest);
	return copy_and_check(errand, from, to, (struct part){.size = size, .count = 1}, digest);
}

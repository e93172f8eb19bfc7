#include "hadafs/server/query/stream.h"

/* A reply goes out, even an empty one, after so many bytes or so long. */
#define ENOUGH (256 * KIB)
#define LONG_ENOUGH (100 * NS_PER_MS)

struct wire report_begin(struct stream *stream, size_t size)
{
	size = min(size, REPORT_BODY_MAX);
	if (stream->size + REPORT_HEAD_SIZE + size > stream->room) {
		stream->room = 2 * (stream->size + REPORT_HEAD_SIZE + size);
		stream->reports = must_realloc(stream->reports, stream->room);
	}
	return wire_over(stream->reports + stream->size + REPORT_HEAD_SIZE, size);
}

void report_finish(struct stream *stream, uint32_t kind, const struct wire *body)
{
	struct wire head = wire_over(stream->reports + stream->size, REPORT_HEAD_SIZE);

	wire_put32(&head, kind);
	wire_put32(&head, (uint32_t)wire_used(body));
	stream->size += REPORT_HEAD_SIZE + wire_used(body);
}

void report_trouble(struct stream *stream, int error, const char *path, const char *text)
{
	struct wire body = report_begin(stream, 16 + strlen(path ?: "") + strlen(text ?: ""));

	code_trouble((struct codec){&body, false}, &(struct trouble){(uint32_t)-error, path, text});
	report_finish(stream, REPORT_TROUBLE, &body);
}

static void work(struct stream *stream, struct task *task)
{
	uint64_t until = clock_now() + LONG_ENOUGH;

	task->caller = stream->user ?: task->caller;
	while (!stream->has_ended && stream->size < ENOUGH && clock_now() < until) {
		task_renew(task);

		int result = stream->step(stream, task);

		if (result < 0)
			report_trouble(stream, result, NULL, NULL);
		if (result) {
			struct wire nothing = report_begin(stream, 0);

			report_finish(stream, REPORT_END, &nothing);
			stream->has_ended = true;
		}
	}
}

static void give_whole_reports(const struct stream *stream, struct task *task)
{
	struct wire reports = wire_over(stream->reports, min(stream->size, task->request->length));
	struct wire body;
	size_t size = 0;

	for (uint32_t kind; report_next(&reports, &kind, &body);)
		size = wire_used(&reports);
	if (size)
		memcpy(task->call->payload->memory, stream->reports, size);
	payload_filled(task->call->payload, size);
}

/* The request says how many bytes the client has, so it can be repeated. */
int stream_serve(struct task *task)
{
	struct stream *stream = ((struct open *)task->call->open)->stream;

	if (atomic_exchange(&stream->is_in_use, true))
		return -EALREADY;

	uint64_t received = task->request->offset - stream->offset;
	int error = received > stream->size ? -EINVAL : 0;

	if (!error && received) {
		stream->size -= received;
		stream->offset += received;
		memmove(stream->reports, stream->reports + received, stream->size);
	}
	if (!error) {
		work(stream, task);
		give_whole_reports(stream, task);
	}
	stream->is_in_use = false;
	return error;
}

void stream_free(struct stream *stream)
{
	free(stream->reports);
	stream->free(stream);
}

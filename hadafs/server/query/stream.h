/*
 * The server's side of a long order. A stream has no thread: it works, a step at a time, while its
 * client waits for more. It ends with its token, so also when the client's session does.
 */
#pragma once

#include "hadafs/orders.h"
#include "hadafs/server/bridge/bridge.h"

#define STREAM_ENDED 1

/* An order's own state starts with this, zeroed but for the two functions. */
struct stream {
	/*
	 * Does a little work, or waits a little, and adds any reports. Returns 0, STREAM_ENDED, or
	 * an error, which is reported and ends the stream. Each step has a fresh task.
	 */
	int (*step)(struct stream *stream, struct task *task);
	void (*free)(struct stream *stream); /* the state, and so the stream itself */
	const struct credential *user;	     /* whose rights it has; NULL for its client's */

	uint8_t *reports; /* kept until the client asks for later ones */
	size_t size, room;
	uint64_t offset; /* of the first of those bytes, among all */
	bool has_ended;
	atomic_bool is_in_use;
};

/* Gives room for a body of up to `size` bytes. report_finish() adds what was written there. */
struct wire report_begin(struct stream *stream, size_t size);
void report_finish(struct stream *stream, uint32_t kind, const struct wire *body);

/* `error` is negative. `path` and `text` may be NULL. */
void report_trouble(struct stream *stream, int error, const char *path, const char *text);

/* Serves NEXT. */
int stream_serve(struct task *task);
void stream_free(struct stream *stream);

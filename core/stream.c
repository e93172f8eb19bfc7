/*
 * Frames on a stream socket: a header, the body, then the bulk data. Small frames are read many to
 * a system call. After a large one only the next header and body are read, which leaves its bulk
 * data in the socket, to be moved with one copy or none.
 */
#include "core/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/uio.h>

#include "core/frame.h"
#include "core/guest.h"
#include "core/pages.h"
#include "core/passing.h"

#define INPUT_SIZE (64 * KIB)

/* Small enough that the file is written while the rest arrives, large enough to be efficient. */
#define PIECE_SIZE (256 * KIB)

/* The writer of a long frame is waiting, and the file can start on this while it sends the rest. */
#define FIRST_PIECE_SIZE (64 * KIB)

/* How long a reply waits for a slow reader before it is put aside. */
#define REPLY_PATIENCE (20 * NS_PER_MS)

struct stream {
	struct link link;
	uint64_t cookie;
	size_t bulk_length; /* of the current frame */
	size_t bulk_left;   /* of that, in `input` or still to come */
	bool expects_large; /* the last frame was large */
	bool is_swollen;    /* more than the start of its buffers may be resident */

	char *backlog; /* the remainder of a reply */
	struct iovec unsent;

	size_t start, end; /* the unread part of `input` */
	char input[INPUT_SIZE];
	char sink[32 * KIB]; /* for bulk data that nobody wants */
};

static struct stream *stream_of(struct link *link)
{
	return container_of(link, struct stream, link);
}

/* A guest whose socket is gone must never touch that number again. */
static bool is_lost(struct stream *stream)
{
	if (stream->cookie && !guest_still_owns(stream->link.fd, stream->cookie))
		stream->link.fd = -1;
	return stream->link.fd < 0;
}

/* Follows a call that failed with `errno`. Returns 0 when it is worth making again. */
static int await(struct stream *stream, short events, struct spin *spin, struct waiter *waiter)
{
	if (errno != EAGAIN && errno != EINTR)
		return -errno;
	if (!waiter)
		return -EAGAIN;
	if (spin_again(spin))
		return 0;

	int error = wait_for_fd(stream->link.fd, events, waiter);

	return error ? error : is_lost(stream) ? -ECONNABORTED : 0;
}

static void put_header(uint8_t header[STREAM_HEADER_SIZE], const struct frame *frame)
{
	struct wire wire = wire_over(header, STREAM_HEADER_SIZE);

	frame_header_put(&wire, frame);
}

static int get_header(const char *header, struct frame *frame)
{
	struct wire wire = wire_over(header, STREAM_HEADER_SIZE);

	return frame_header_get(&wire, frame);
}

/* Uses up `parts` as it goes, so that after an error they say what is left. */
static int send_parts(struct stream *stream, struct iovec *parts, size_t count, int flags,
		      struct waiter *waiter)
{
	struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};
	struct spin spin = {0};

	while (message.msg_iovlen) {
		ssize_t sent = sendmsg(stream->link.fd, &message, flags | MSG_NOSIGNAL);

		if (sent < 0) {
			int error = await(stream, POLLOUT, &spin, waiter);

			if (error)
				return error;
			continue;
		}
		for (; message.msg_iovlen; message.msg_iov++, message.msg_iovlen--) {
			struct iovec *part = message.msg_iov;
			size_t used = min((size_t)sent, part->iov_len);

			sent -= (ssize_t)used;
			if (used)
				*part = (struct iovec){(char *)part->iov_base + used,
						       part->iov_len - used};
			if (part->iov_len)
				break;
		}
	}
	return 0;
}

static int stream_send(struct link *link, const struct frame *frames, size_t count,
		       struct waiter *waiter)
{
	uint8_t headers[count][STREAM_HEADER_SIZE];
	struct iovec parts[3 * count];

	if (is_lost(stream_of(link)))
		return -ECONNABORTED;
	for (size_t i = 0; i < count; i++) {
		put_header(headers[i], &frames[i]);
		parts[3 * i] = (struct iovec){headers[i], STREAM_HEADER_SIZE};
		parts[3 * i + 1] = (struct iovec){(void *)frames[i].body, frames[i].body_length};
		parts[3 * i + 2] = (struct iovec){(void *)frames[i].bulk, frames[i].bulk_length};
	}
	return send_parts(stream_of(link), parts, 3 * count, 0, waiter);
}

static int send_pipe(struct stream *stream, struct payload *payload, struct waiter *waiter)
{
	struct spin spin = {0};

	while (payload->length) {
		ssize_t sent = splice(payload->pipe[0], NULL, stream->link.fd, NULL,
				      payload->length, SPLICE_F_NONBLOCK);
		int error = sent < 0 ? await(stream, POLLOUT, &spin, waiter) : 0;

		if (error)
			return error;
		payload->length -= (size_t)max(sent, 0);
	}
	return 0;
}

static int keep_backlog(struct stream *stream, const struct iovec *parts, size_t count)
{
	size_t size = 0;

	for (size_t i = 0; i < count; i++)
		size += parts[i].iov_len;
	stream->backlog = malloc(max(size, (size_t)1));
	if (!stream->backlog)
		return -ENOMEM;
	stream->unsent = (struct iovec){stream->backlog, size};

	char *at = stream->backlog;

	for (size_t i = 0; i < count; i++)
		if (parts[i].iov_len)
			at = mempcpy(at, parts[i].iov_base, parts[i].iov_len);
	return -EINPROGRESS;
}

static int stream_reply(struct link *link, const struct frame *frame, struct payload *payload)
{
	struct stream *stream = stream_of(link);
	struct waiter waiter = waiter_for(REPLY_PATIENCE);
	bool piped = !payload->data && payload->length;
	uint8_t header[STREAM_HEADER_SIZE];
	struct iovec parts[] = {
		{header, sizeof(header)},
		{(void *)frame->body, frame->body_length},
		{(void *)payload->data, piped ? 0 : payload->length},
	};
	struct frame sized = *frame;

	sized.bulk_length = (uint32_t)payload->length;
	put_header(header, &sized);

	/* A client whose socket is full does without. */
	if (payload->has_descriptor &&
	    send_with_descriptor(link->fd, header, 1, payload->descriptor) == 1)
		parts[0] = (struct iovec){header + 1, sizeof(header) - 1};

	int error = send_parts(stream, parts, ARRAY_SIZE(parts), piped ? MSG_MORE : 0, &waiter);

	if (!error && piped)
		error = send_pipe(stream, payload, &waiter);
	if (error != -ETIMEDOUT)
		return error;
	if (piped) {
		if (payload_flatten(payload))
			return -EIO;
		parts[2] = (struct iovec){(void *)payload->data, payload->length};
	}
	return keep_backlog(stream, parts, ARRAY_SIZE(parts));
}

static int stream_flush(struct link *link)
{
	struct stream *stream = stream_of(link);
	int error = send_parts(stream, &stream->unsent, 1, 0, NULL);

	if (error)
		return error == -EAGAIN ? -EINPROGRESS : error;
	free(stream->backlog);
	stream->backlog = NULL;
	return 0;
}

/* Returns how many bytes came, at least one. */
static ssize_t receive_some(struct stream *stream, void *buffer, size_t room, struct waiter *waiter)
{
	struct spin spin = {0};

	if (is_lost(stream))
		return -ECONNABORTED;
	for (;;) {
		int *wanted = stream->link.descriptor;
		ssize_t got =
			wanted && *wanted < 0
				? receive_with_descriptor(stream->link.fd, buffer, room, 0, wanted)
				: recv(stream->link.fd, buffer, room, 0);

		if (got > 0)
			stream->is_swollen |= buffer != stream->input || got > (ssize_t)KIB;
		if (got >= 0)
			return got ? got : -ECONNRESET;

		int error = await(stream, POLLIN, &spin, waiter);

		if (error)
			return error;
	}
}

static size_t buffered(const struct stream *stream)
{
	return stream->end - stream->start;
}

/* Sees to it that `input` holds `needed` unread bytes, in one piece. */
static int fill(struct stream *stream, size_t needed, struct waiter *waiter)
{
	if (buffered(stream) >= needed)
		return 0;
	memmove(stream->input, stream->input + stream->start, buffered(stream));
	stream->end = buffered(stream);
	stream->start = 0;
	while (stream->end < needed) {
		size_t room = (stream->expects_large ? needed : INPUT_SIZE) - stream->end;
		ssize_t got = receive_some(stream, stream->input + stream->end, room, waiter);

		if (got < 0)
			return (int)got;
		stream->end += (size_t)got;
	}
	return 0;
}

static int stream_receive_bulk(struct link *link, void *buffer, size_t length,
			       struct waiter *waiter)
{
	struct stream *stream = stream_of(link);
	size_t done = min(length, buffered(stream));

	if (length > stream->bulk_left)
		return -EPROTO;
	if (buffer)
		memcpy(buffer, stream->input + stream->start, done);
	stream->start += done;
	stream->bulk_left -= done;
	while (done < length) {
		char *place = buffer ? (char *)buffer + done : stream->sink;
		size_t room = buffer ? length - done : min(length - done, sizeof(stream->sink));
		ssize_t got = receive_some(stream, place, room, waiter);

		if (got < 0)
			return (int)got;
		done += (size_t)got;
		stream->bulk_left -= (size_t)got;
	}
	return 0;
}

static int stream_receive(struct link *link, struct frame *frame, struct waiter *waiter)
{
	struct stream *stream = stream_of(link);
	int error = stream_receive_bulk(link, NULL, stream->bulk_left, waiter);

	if (!error)
		error = fill(stream, STREAM_HEADER_SIZE, waiter);
	if (!error)
		error = get_header(stream->input + stream->start, frame);
	if (!error)
		error = fill(stream, STREAM_HEADER_SIZE + frame->body_length, waiter);
	if (error)
		return error;
	frame->body = stream->input + stream->start + STREAM_HEADER_SIZE;
	frame->bulk = NULL;
	stream->start += STREAM_HEADER_SIZE + frame->body_length;
	stream->bulk_length = stream->bulk_left = frame->bulk_length;
	stream->expects_large = frame->bulk_length >= PAYLOAD_SPLICE_MIN;
	return 0;
}

static int receive_into_pipe(struct stream *stream, struct payload *payload, size_t length,
			     struct waiter *waiter)
{
	struct pollfd room = {.fd = payload->pipe[1], .events = POLLOUT};
	struct spin spin = {0};

	payload->data = NULL;
	while (payload->length < length) {
		ssize_t got = splice(stream->link.fd, NULL, payload->pipe[1], NULL,
				     length - payload->length, SPLICE_F_NONBLOCK);

		if (got == 0)
			return -ECONNRESET;
		if (got > 0) {
			payload->length += (size_t)got;
			stream->bulk_left -= (size_t)got;
			continue;
		}
		/* A pipe holds a number of fragments, and those of a network can be small. */
		if (errno == EAGAIN && payload->length && poll(&room, 1, 0) == 0)
			break;

		int error = await(stream, POLLIN, &spin, waiter);

		if (error)
			return error;
	}
	return 0;
}

static size_t next_piece_size(const struct stream *stream)
{
	size_t taken = stream->bulk_length - stream->bulk_left;

	if (!taken && stream->bulk_length > 2 * PIECE_SIZE)
		return FIRST_PIECE_SIZE;
	return taken == FIRST_PIECE_SIZE ? PIECE_SIZE - taken : PIECE_SIZE;
}

static int stream_receive_piece(struct link *link, struct payload *payload, struct waiter *waiter)
{
	struct stream *stream = stream_of(link);
	size_t length = stream->bulk_left;

	payload_clear(payload);
	if (buffered(stream) >= length) {
		payload->data = stream->input + stream->start;
		payload->length = length;
		return stream_receive_bulk(link, NULL, length, waiter);
	}
	length = min(length, next_piece_size(stream));
	if (!buffered(stream) && length >= PAYLOAD_SPLICE_MIN && payload->pipe[1] >= 0)
		return receive_into_pipe(stream, payload, length, waiter);
	payload_filled(payload, length);
	return stream_receive_bulk(link, payload->memory, length, waiter);
}

static bool stream_is_quiet(struct link *link)
{
	struct pollfd watched = {.fd = link->fd, .events = POLLIN};

	return !is_lost(stream_of(link)) && !buffered(stream_of(link)) && poll(&watched, 1, 0) <= 0;
}

static bool stream_has_ended(struct link *link)
{
	struct pollfd end = {.fd = link->fd, .events = POLLRDHUP};

	return poll(&end, 1, 0) > 0;
}

static int stream_peer(struct link *link, struct credential *credential)
{
	return credential_of_peer(link->fd, credential);
}

static int stream_origin(struct link *link, struct sockaddr_storage *origin)
{
	socklen_t size = sizeof(*origin);

	return getpeername(link->fd, (struct sockaddr *)origin, &size) < 0 ? -errno : 0;
}

/* The stream has pages of its own, and the first stays. */
static void stream_trim(struct link *link)
{
	struct stream *stream = stream_of(link);
	size_t kept = (size_t)sysconf(_SC_PAGESIZE);

	if (!stream->is_swollen || buffered(stream) || kept >= sizeof(*stream))
		return;
	stream->start = stream->end = 0;
	stream->is_swollen = false;
	madvise((char *)stream + kept, sizeof(*stream) - kept, MADV_DONTNEED);
}

static void stream_sever(struct link *link)
{
	shutdown(link->fd, SHUT_RDWR);
}

static void stream_close(struct link *link)
{
	struct stream *stream = stream_of(link);

	if (!is_lost(stream))
		close(link->fd);
	if (stream->backlog)
		free(stream->backlog);
	pages_free(stream, sizeof(*stream));
}

static const struct link_ops stream_ops = {
	.send = stream_send,
	.reply = stream_reply,
	.flush = stream_flush,
	.receive = stream_receive,
	.receive_bulk = stream_receive_bulk,
	.receive_piece = stream_receive_piece,
	.is_quiet = stream_is_quiet,
	.has_ended = stream_has_ended,
	.peer = stream_peer,
	.origin = stream_origin,
	.trim = stream_trim,
	.sever = stream_sever,
	.close = stream_close,
};

int stream_link_new(int fd, uint64_t cookie, struct link **link)
{
	struct stream *stream = pages_alloc(sizeof(*stream));

	if (!stream) {
		close(fd);
		return -ENOMEM;
	}
	stream->link = (struct link){.ops = &stream_ops, .fd = fd};
	stream->cookie = cookie;
	*link = &stream->link;
	return 0;
}

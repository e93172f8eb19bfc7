#include "rofs/iscsi/pdu.h"

#include <errno.h>
#include <isa-l/crc.h>
#include <poll.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/socket.h>

#include "core/wait.h"
#include "core/wire.h"

#define DIGEST_SIZE 4
#define DIGEST_START 0xffffffff

static const uint8_t padding[3];

static size_t padding_for(size_t length)
{
	return -length & 3;
}

static uint32_t digest_add(uint32_t state, const void *bytes, size_t size)
{
	return size ? crc32_iscsi((unsigned char *)bytes, (int)size, state) : state;
}

/* Unlike every other number, a digest travels with its low byte first. */
static uint32_t digest_end(uint32_t state)
{
	return htole32(~state);
}

static bool is_followed_by_its_digest(const uint8_t *bytes, size_t size)
{
	uint32_t digest = digest_end(digest_add(DIGEST_START, bytes, size));

	return !memcmp(bytes + size, &digest, DIGEST_SIZE);
}

struct pdu pdu_response(const struct pdu *request, enum pdu_opcode opcode)
{
	struct pdu response = {.header = {opcode, PDU_FINAL}};

	pdu_set_word(&response, AT_TASK_TAG, pdu_word(request, AT_TASK_TAG));
	return response;
}

/* Reads until `size` bytes are unread. */
static int gather(struct pdu_stream *stream, size_t size)
{
	struct waiter waiter = {.deadline = stream->deadline};

	while (stream->end - stream->start < size) {
		memmove(stream->input, stream->input + stream->start, stream->end - stream->start);
		stream->end -= stream->start;
		stream->start = 0;
		if (stream->deadline && wait_for_fd(stream->fd, POLLIN, &waiter))
			return -ETIMEDOUT;
		ssize_t got = TEMP_FAILURE_RETRY(recv(stream->fd, stream->input + stream->end,
						      sizeof(stream->input) - stream->end, 0));

		if (got <= 0)
			return got ? -errno : -ECONNRESET;
		stream->end += (size_t)got;
	}
	return 0;
}

int pdu_receive(struct pdu_stream *stream, struct pdu *pdu)
{
	int error = gather(stream, PDU_HEADER_SIZE);

	if (error)
		return error;
	memcpy(pdu->header, stream->input + stream->start, PDU_HEADER_SIZE);
	pdu->length = get_big(pdu->header + AT_DATA_LENGTH, 3);
	if (pdu->length > PDU_DATA_MAX)
		return -EMSGSIZE;
	size_t headers = PDU_HEADER_SIZE + 4 * (size_t)pdu->header[AT_EXTRA_WORDS];
	size_t head = headers + (stream->header_digest ? DIGEST_SIZE : 0);
	size_t padded = pdu->length + padding_for(pdu->length);
	bool has_digest = padded && stream->data_digest;
	size_t size = head + padded + (has_digest ? DIGEST_SIZE : 0);

	/* A damaged length must not be waited for. */
	error = gather(stream, head);
	if (!error && stream->header_digest &&
	    !is_followed_by_its_digest(stream->input + stream->start, headers))
		return -EBADMSG;
	error = error ?: gather(stream, size);
	if (error)
		return error;
	pdu->data = stream->input + stream->start + head;
	stream->start += size;
	return has_digest && !is_followed_by_its_digest(pdu->data, padded) ? -EBADMSG : 0;
}

const uint8_t *pdu_peek(const struct pdu_stream *stream, size_t *place)
{
	if (stream->start + *place + PDU_HEADER_SIZE > stream->end)
		return NULL;
	const uint8_t *header = stream->input + stream->start + *place;

	if (get_big(header + AT_EXTRA_WORDS, 4))
		return NULL;
	*place += PDU_HEADER_SIZE + (stream->header_digest ? DIGEST_SIZE : 0);
	return header;
}

static int send_parts(int fd, struct iovec *parts, size_t count, int flags)
{
	struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};

	while (message.msg_iovlen) {
		ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(fd, &message, flags | MSG_NOSIGNAL));

		if (sent < 0)
			return -errno;
		for (; message.msg_iovlen && (size_t)sent >= parts->iov_len; message.msg_iovlen--)
			sent -= (ssize_t)parts++->iov_len;
		if (sent)
			*parts = (struct iovec){(char *)parts->iov_base + sent,
						parts->iov_len - (size_t)sent};
		message.msg_iov = parts;
	}
	return 0;
}

/* Without `data`, it sends the header alone. */
static int send_from(struct pdu_stream *stream, struct pdu *pdu, const void *data, int flags)
{
	size_t length = data ? pdu->length : 0;
	uint32_t header_digest = 0, data_digest = 0;
	struct iovec parts[] = {
		{pdu->header, PDU_HEADER_SIZE},
		{&header_digest, stream->header_digest ? DIGEST_SIZE : 0},
		{(void *)data, length},
		{(void *)padding, padding_for(length)},
		{&data_digest, length && stream->data_digest ? DIGEST_SIZE : 0},
	};

	put_big(pdu->header + AT_DATA_LENGTH, 3, pdu->length);
	if (stream->header_digest)
		header_digest = digest_end(digest_add(DIGEST_START, pdu->header, PDU_HEADER_SIZE));
	if (stream->data_digest)
		data_digest = digest_end(digest_add(digest_add(DIGEST_START, data, length), padding,
						    padding_for(length)));
	return send_parts(stream->fd, parts, ARRAY_SIZE(parts), flags);
}

int pdu_send(struct pdu_stream *stream, struct pdu *pdu)
{
	return send_from(stream, pdu, pdu->data, 0);
}

static int send_copy(struct pdu_stream *stream, struct pdu *pdu, int file, uint64_t offset,
		     int flags)
{
	void *copy = malloc(pdu->length);
	int error = copy ? 0 : -ENOMEM;

	if (!error && pread(file, copy, pdu->length, (off_t)offset) != (ssize_t)pdu->length)
		error = -EIO;
	error = error ?: send_from(stream, pdu, copy, flags);
	free(copy);
	return error;
}

int pdu_send_file(struct pdu_stream *stream, struct pdu *pdu, int file, uint64_t offset, bool more)
{
	struct iovec tail = {(void *)padding, padding_for(pdu->length)};
	off_t at = (off_t)offset;

	if (stream->data_digest)
		return send_copy(stream, pdu, file, offset, more ? MSG_MORE : 0);
	int error = send_from(stream, pdu, NULL, MSG_MORE);

	for (size_t left = pdu->length; !error && left;) {
		ssize_t sent = TEMP_FAILURE_RETRY(sendfile(stream->fd, file, &at, left));

		if (sent <= 0)
			return sent ? -errno : -EIO;
		left -= (size_t)sent;
	}
	return error || !tail.iov_len ? error : send_parts(stream->fd, &tail, 1, 0);
}

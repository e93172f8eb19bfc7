#include "rofs/channel.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>

#define FRAME_PIECE 0x5246
#define FRAME_IS_LAST 1 /* in the flags: it ends the run, and spares an empty piece */

static struct waiter waiter_of(const struct channel *channel)
{
	return channel->patience ? waiter_for(channel->patience) : (struct waiter){0};
}

void channel_close(struct channel *channel)
{
	link_drop(&channel->link);
}

static int send_frame(struct channel *channel, const void *bytes, size_t size, bool is_last)
{
	struct waiter waiter = waiter_of(channel);
	struct frame frame = {
		.type = FRAME_PIECE,
		.flags = is_last ? FRAME_IS_LAST : 0,
		.bulk = bytes,
		.bulk_length = (uint32_t)size,
	};

	return channel->link->ops->send(channel->link, &frame, 1, &waiter);
}

static int receive_frame(struct channel *channel, struct frame *frame)
{
	struct waiter waiter = waiter_of(channel);
	int error = channel->link->ops->receive(channel->link, frame, &waiter);

	if (!error && (frame->type != FRAME_PIECE || (!frame->bulk_length && !frame->flags)))
		return -EPROTO;
	return error;
}

static int receive_bulk(struct channel *channel, void *buffer, size_t size)
{
	struct waiter waiter = waiter_of(channel);

	return size ? channel->link->ops->receive_bulk(channel->link, buffer, size, &waiter) : 0;
}

int channel_send_piece(struct channel *channel, const void *bytes, size_t size)
{
	return send_frame(channel, bytes, size, !size);
}

ssize_t channel_receive_piece(struct channel *channel, void *buffer)
{
	struct frame frame;
	int error = receive_frame(channel, &frame);

	if (!error && frame.bulk_length && frame.flags)
		return -EPROTO;
	error = error ?: receive_bulk(channel, buffer, frame.bulk_length);
	return error ?: (ssize_t)frame.bulk_length;
}

int channel_send_bytes(struct channel *channel, const void *bytes, size_t size)
{
	const char *at = bytes;
	int error = 0;

	for (; !error && size > FRAME_BULK_MAX; at += FRAME_BULK_MAX, size -= FRAME_BULK_MAX)
		error = send_frame(channel, at, FRAME_BULK_MAX, false);
	return error ?: send_frame(channel, at, size, true);
}

int channel_receive_bytes(struct channel *channel, char **bytes, size_t *size)
{
	struct frame frame = {0};
	int error = 0;

	*bytes = NULL;
	*size = 0;
	while (!error && !(frame.flags & FRAME_IS_LAST)) {
		error = receive_frame(channel, &frame);
		if (error || *size + frame.bulk_length > channel->most)
			return error ?: -EMSGSIZE;
		char *grown = realloc(*bytes, *size + frame.bulk_length + 1);

		if (!grown)
			return -ENOMEM;
		*bytes = grown;
		error = receive_bulk(channel, grown + *size, frame.bulk_length);
		*size += frame.bulk_length;
	}
	return error;
}

int channel_skip_bytes(struct channel *channel)
{
	struct frame frame = {0};
	int error = 0;

	while (!error && !(frame.flags & FRAME_IS_LAST))
		error = receive_frame(channel, &frame)
				?: receive_bulk(channel, NULL, frame.bulk_length);
	return error;
}

int message_send(struct channel *channel, json_t *message)
{
	AUTO_FREE char *text = json_dumps(message, JSON_COMPACT);

	json_decref(message);
	return text ? channel_send_bytes(channel, text, strlen(text)) : -ENOMEM;
}

int message_receive(struct channel *channel, json_t **message)
{
	AUTO_FREE char *text = NULL;
	size_t size;
	int error = channel_receive_bytes(channel, &text, &size);

	*message = error ? NULL : json_loadb(text, size, 0, NULL);
	if (json_is_object(*message))
		return 0;
	json_decrefp(message);
	return error ?: -EPROTO;
}

json_t *json_hex(const void *bytes, size_t size)
{
	char *text = malloc(2 * size + 1);
	json_t *string = text ? json_string(sodium_bin2hex(text, 2 * size + 1, bytes, size)) : NULL;

	free(text);
	return string;
}

ssize_t json_get_hex(const json_t *message, const char *key, void *bytes, size_t room)
{
	const char *text = json_get_text(message, key);
	size_t size;

	if (!text || sodium_hex2bin(bytes, room, text, strlen(text), NULL, &size, NULL))
		return -EPROTO;
	return (ssize_t)size;
}

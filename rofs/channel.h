/*
 * The control protocol, by which `rofs`, `spillway` and the other servers talk to a rofsd. It
 * shares the iSCSI port. A message is a JSON object, or a run of bytes; docs/rofs.md lists them.
 */
#pragma once

#include <jansson.h>

#include "core/link.h"
#include "core/problem.h"
#include "core/setup/output.h"

#define CONTROL_VERSION 1

/* No iSCSI login starts so. It is the low byte of the length of a frame's body, and none has one.
 */
#define CONTROL_FIRST_BYTE 0

struct channel {
	struct link *link; /* NULL if closed */
	uint64_t patience; /* for the other side's next frame; 0 for no limit */
	size_t most;	   /* bytes in a message that it takes */
};

#define CHANNEL_MESSAGE_MAX (64 * MIB)

void channel_close(struct channel *channel);

/* Takes over `message`. */
int message_send(struct channel *channel, json_t *message);

/* The caller releases `*message`, which is an object. */
int message_receive(struct channel *channel, json_t **message);

/* A run of bytes is sent in pieces of any size, and ends with an empty one. */
int channel_send_piece(struct channel *channel, const void *bytes, size_t size);

/* Returns the size of the next piece. `buffer` has room for FRAME_BULK_MAX. */
ssize_t channel_receive_piece(struct channel *channel, void *buffer);

/* A whole run at once. The caller frees `*bytes`. */
int channel_send_bytes(struct channel *channel, const void *bytes, size_t size);
int channel_receive_bytes(struct channel *channel, char **bytes, size_t *size);

/* Drops a run. */
int channel_skip_bytes(struct channel *channel);

/* Bytes of any kind in a message, as hexadecimal text. */
json_t *json_hex(const void *bytes, size_t size);

/* Returns how many bytes `message` has under `key`, or -EPROTO if they are not there or too many.
 */
ssize_t json_get_hex(const json_t *message, const char *key, void *bytes, size_t room);

static inline const char *json_get_text(const json_t *message, const char *key)
{
	return json_string_value(json_object_get(message, key));
}

static inline json_int_t json_get_number(const json_t *message, const char *key)
{
	return json_integer_value(json_object_get(message, key));
}

static inline bool json_get_flag(const json_t *message, const char *key)
{
	return json_is_true(json_object_get(message, key));
}

/* iSCSI's protocol data units (RFC 7143, section 11) on a blocking socket. Numbers are big-endian.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "core/util.h"

#define PDU_HEADER_SIZE 48

/* The most data that we take in one PDU. It is also the protocol's default, and its login limit. */
#define PDU_DATA_MAX 8192

#define PDU_IMMEDIATE 0x40 /* beside the opcode */
#define PDU_FINAL 0x80	   /* in the flags */
#define PDU_CONTINUE 0x40
#define PDU_NO_TAG 0xffffffff

enum pdu_opcode {
	PDU_NOP_OUT = 0x00,
	PDU_COMMAND = 0x01,
	PDU_TASK = 0x02,
	PDU_LOGIN = 0x03,
	PDU_TEXT = 0x04,
	PDU_DATA_OUT = 0x05,
	PDU_LOGOUT = 0x06,
	PDU_NOP_IN = 0x20,
	PDU_RESPONSE = 0x21,
	PDU_TASK_RESPONSE = 0x22,
	PDU_LOGIN_RESPONSE = 0x23,
	PDU_TEXT_RESPONSE = 0x24,
	PDU_DATA_IN = 0x25,
	PDU_LOGOUT_RESPONSE = 0x26,
	PDU_REJECT = 0x3f,
};

/* Where fields lie in a header. Some places mean one thing in a request, another in a response. */
enum pdu_field {
	AT_FLAGS = 1,
	AT_RESPONSE = 2,
	AT_STATUS = 3,
	AT_EXTRA_WORDS = 4,
	AT_DATA_LENGTH = 5,
	AT_LUN = 8,
	AT_ISID = 8,
	AT_TSIH = 14,
	AT_TASK_TAG = 16,
	AT_TRANSFER_TAG = 20,
	AT_EXPECTED_LENGTH = 20,
	AT_CMD_SN = 24,
	AT_STAT_SN = 24,
	AT_EXP_STAT_SN = 28,
	AT_EXP_CMD_SN = 28,
	AT_MAX_CMD_SN = 32,
	AT_CDB = 32,
	AT_DATA_SN = 36,
	AT_LOGIN_STATUS = 36,
	AT_BUFFER_OFFSET = 40,
	AT_RESIDUAL = 44,
};

static inline uint64_t get_big(const uint8_t *at, unsigned size)
{
	uint64_t value = 0;

	while (size--)
		value = value << 8 | *at++;
	return value;
}

static inline void put_big(uint8_t *at, unsigned size, uint64_t value)
{
	for (; size--; value >>= 8)
		at[size] = (uint8_t)value;
}

struct pdu {
	uint8_t header[PDU_HEADER_SIZE];
	const uint8_t *data;
	size_t length;
};

static inline enum pdu_opcode pdu_opcode(const struct pdu *pdu)
{
	return (enum pdu_opcode)(pdu->header[0] & 0x3f);
}

static inline uint32_t pdu_word(const struct pdu *pdu, enum pdu_field field)
{
	return (uint32_t)get_big(pdu->header + field, 4);
}

static inline void pdu_set_word(struct pdu *pdu, enum pdu_field field, uint32_t value)
{
	put_big(pdu->header + field, 4, value);
}

struct pdu_stream {
	int fd;
	bool header_digest;
	bool data_digest;
	uint64_t deadline; /* for receiving; 0 for none */
	size_t start, end; /* the unread part of `input` */
	uint8_t input[2 * PDU_DATA_MAX];
};

/* A final response to `request`, with its task tag and nothing else. */
struct pdu pdu_response(const struct pdu *request, enum pdu_opcode opcode);

/*
 * Takes the next PDU, whose data stays valid until the next call. Gives -EMSGSIZE for too much data
 * and -EBADMSG for a wrong digest. After any error the stream is good only for closing.
 */
int pdu_receive(struct pdu_stream *stream, struct pdu *pdu);

/*
 * The headers that have arrived behind it, unchecked, as far as they have no data. `*place` starts
 * at 0. Returns NULL after the last.
 */
const uint8_t *pdu_peek(const struct pdu_stream *stream, size_t *place);

int pdu_send(struct pdu_stream *stream, struct pdu *pdu);

/*
 * The same, with the `length` bytes of data taken from `file`. Unless they need a digest, they go
 * from the page cache to the socket without a copy. `more` says that another PDU follows at once.
 */
int pdu_send_file(struct pdu_stream *stream, struct pdu *pdu, int file, uint64_t offset, bool more);

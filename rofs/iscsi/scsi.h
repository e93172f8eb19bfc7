/* A write-protected disk, as SPC-4 and SBC-3 describe it. It does no I/O: it says what to send. */
#pragma once

#include <stdint.h>

#include "core/util.h"

#define SCSI_BLOCK_SIZE 512
#define SCSI_TRANSFER_MAX (32 * MIB)
#define SCSI_CDB_SIZE 16
#define SCSI_SENSE_SIZE 18

struct scsi_disk {
	uint64_t blocks;
	char serial[17]; /* 16 hexadecimal digits, the same on every server */
};

/* The sense key, the additional sense code and its qualifier, a byte each. */
enum scsi_sense {
	SENSE_NONE = 0,
	SENSE_INVALID_OPCODE = 0x052000,
	SENSE_OUT_OF_RANGE = 0x052100,
	SENSE_INVALID_FIELD = 0x052400, /* use INVALID_BYTE() */
	SENSE_NO_SUCH_UNIT = 0x052500,
	SENSE_CANNOT_SAVE = 0x053900,
	SENSE_WRITE_PROTECTED = 0x072700,
};

/* An invalid field, with its place in the CDB on top. */
#define INVALID_BYTE(place) (SENSE_INVALID_FIELD | (place) << 24)

struct scsi_outcome {
	enum scsi_sense sense;
	uint64_t length; /* of the data for the initiator */
	int64_t offset;	 /* where that lies on the disk, or -1 if it is in `data` */
	uint8_t data[1024];
};

/* `lun` is the eight bytes of its field. The disk is unit 0. */
void scsi_execute(const struct scsi_disk *disk, uint64_t lun, const uint8_t cdb[SCSI_CDB_SIZE],
		  struct scsi_outcome *outcome);

/* In the fixed format. */
void scsi_sense_data(enum scsi_sense sense, uint8_t data[SCSI_SENSE_SIZE]);

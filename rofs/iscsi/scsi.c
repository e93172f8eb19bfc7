#include "rofs/iscsi/scsi.h"

#include <string.h>

#include "rofs/iscsi/pages.h"
#include "rofs/iscsi/pdu.h"

#define REQUEST_SENSE 0x03
#define INQUIRY 0x12
#define REPORT_LUNS 0xa0

/* A number in a CDB. */
struct field {
	uint8_t at, size;
};

enum effect {
	DESCRIBES, /* returns what `describe` writes, if there is one */
	READS,
	TOUCHES, /* has a range, and nothing to do with it */
};

struct command {
	uint8_t opcode;
	uint8_t action; /* its service action; 0 if it has none */
	enum effect effect;
	struct field count; /* of blocks; for one that describes, of bytes that it may return */
	uint8_t flags[2];   /* the bits of bytes 1 and 2 that it heeds */
	int (*describe)(const struct scsi_disk *disk, const uint8_t *cdb, uint8_t *data);
};

static int request_sense(const struct scsi_disk *disk UNUSED, const uint8_t *cdb, uint8_t *data)
{
	scsi_sense_data(SENSE_NONE, data);
	return cdb[1] & 1 ? -INVALID_BYTE(1) : SCSI_SENSE_SIZE;
}

static int capacity_10(const struct scsi_disk *disk, const uint8_t *cdb UNUSED, uint8_t *data)
{
	put_big(data, 4, min(disk->blocks - 1, (uint64_t)UINT32_MAX));
	put_big(data + 4, 4, SCSI_BLOCK_SIZE);
	return 8;
}

static int capacity_16(const struct scsi_disk *disk, const uint8_t *cdb UNUSED, uint8_t *data)
{
	put_big(data, 8, disk->blocks - 1);
	put_big(data + 8, 4, SCSI_BLOCK_SIZE);
	return 32;
}

static int report_luns(const struct scsi_disk *disk UNUSED, const uint8_t *cdb, uint8_t *data)
{
	data[3] = cdb[2] == 1 ? 0 : 8; /* there is no well-known unit */
	return cdb[2] > 2 ? -INVALID_BYTE(2) : 8 + data[3];
}

static int report_opcodes(const struct scsi_disk *disk, const uint8_t *cdb, uint8_t *data);

static const struct command commands[] = {
	{.opcode = 0x00}, /* TEST UNIT READY */
	{REQUEST_SENSE, 0, DESCRIBES, {4, 1}, {0x01}, request_sense},
	{0x08, 0, READS, {4, 1}, {0x1f}, NULL},
	{INQUIRY, 0, DESCRIBES, {3, 2}, {0x01, 0xff}, scsi_inquiry},
	{0x1a, 0, DESCRIBES, {4, 1}, {0x08, 0xff}, scsi_mode_sense},
	{.opcode = 0x1b}, /* START STOP UNIT */
	{.opcode = 0x1e}, /* PREVENT ALLOW MEDIUM REMOVAL */
	{.opcode = 0x25, .describe = capacity_10},
	{0x28, 0, READS, {7, 2}, {0xf8}, NULL},
	{0x35, 0, TOUCHES, {7, 2}, {0}, NULL}, /* SYNCHRONIZE CACHE */
	{0x5a, 0, DESCRIBES, {7, 2}, {0x08, 0xff}, scsi_mode_sense},
	{0x88, 0, READS, {10, 4}, {0xf8}, NULL},
	{0x91, 0, TOUCHES, {10, 4}, {0}, NULL},
	{0x9e, 0x10, DESCRIBES, {10, 4}, {0}, capacity_16},
	{REPORT_LUNS, 0, DESCRIBES, {6, 4}, {0, 0xff}, report_luns},
	{0xa3, 0x0c, DESCRIBES, {6, 4}, {0, 0x87}, report_opcodes},
	{0xa8, 0, READS, {6, 4}, {0xf8}, NULL},
};

/*
 * FORMAT UNIT, REASSIGN BLOCKS, UNMAP, SANITIZE, EXTENDED COPY, COMPARE AND WRITE, and every form
 * of WRITE: plain, AND VERIFY, LONG, SAME, XOR, OR, STREAM, ATOMIC and BUFFER.
 */
static const uint8_t writes[] = {0x04, 0x07, 0x0a, 0x2a, 0x2e, 0x3b, 0x3f, 0x41, 0x42,
				 0x48, 0x50, 0x51, 0x53, 0x7f, 0x83, 0x89, 0x8a, 0x8b,
				 0x8e, 0x93, 0x9a, 0x9c, 0x9f, 0xaa, 0xae};

static const struct command *find_command(uint8_t opcode)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (commands[i].opcode == opcode)
			return &commands[i];
	return NULL;
}

static unsigned cdb_size(uint8_t opcode)
{
	static const uint8_t by_group[] = {6, 10, 10, 0, 16, 12, 0, 0};

	return by_group[opcode >> 5];
}

static struct field address_field(uint8_t opcode)
{
	unsigned size = cdb_size(opcode);

	return size == 6 ? (struct field){1, 3} : (struct field){2, size == 16 ? 8 : 4};
}

/* A descriptor of time limits, which states none. */
static int put_timeouts(uint8_t *data)
{
	data[1] = 10;
	return 12;
}

static int report_all(bool timeouts, uint8_t *data)
{
	int length = 4;

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		uint8_t *entry = data + length;

		entry[0] = commands[i].opcode;
		entry[3] = commands[i].action;
		entry[5] = (uint8_t)((timeouts ? 2 : 0) | !!commands[i].action);
		entry[7] = (uint8_t)cdb_size(commands[i].opcode);
		length += 8 + (timeouts ? put_timeouts(entry + 8) : 0);
	}
	put_big(data, 4, (uint64_t)length - 4);
	return length;
}

static int report_one(const struct command *command, bool timeouts, uint8_t *data)
{
	struct field address = address_field(command->opcode);
	int size = (int)cdb_size(command->opcode);
	uint8_t *usage = data + 4;

	data[1] = (uint8_t)(timeouts ? 0x83 : 0x03); /* as the standard has it */
	data[3] = (uint8_t)size;
	usage[0] = command->opcode;
	usage[2] = command->flags[1];
	if (command->effect != DESCRIBES)
		memset(usage + address.at, 0xff, address.size);
	usage[1] = command->flags[0] | command->action;
	memset(usage + command->count.at, 0xff, command->count.size);
	return 4 + size + (timeouts ? put_timeouts(usage + size) : 0);
}

static int report_opcodes(const struct scsi_disk *disk UNUSED, const uint8_t *cdb, uint8_t *data)
{
	enum {
		ALL,
		BY_OPCODE,
		BY_ACTION,
		BY_EITHER
	} how = cdb[2] & 7;
	const struct command *command = find_command(cdb[3]);
	bool timeouts = cdb[2] & 0x80;

	if (how == ALL)
		return report_all(timeouts, data);
	if (how > BY_EITHER || (command && how == (command->action ? BY_OPCODE : BY_ACTION)))
		return -INVALID_BYTE(2);
	if (command && (!command->action || command->action == get_big(cdb + 4, 2)))
		return report_one(command, timeouts, data);
	data[1] = 1; /* not supported */
	return 4;
}

static enum scsi_sense locate(const struct scsi_disk *disk, const struct command *command,
			      const uint8_t *cdb, struct scsi_outcome *outcome)
{
	struct field field = address_field(command->opcode);
	uint64_t address = get_big(cdb + field.at, field.size);
	uint64_t count = get_big(cdb + command->count.at, command->count.size);

	if (cdb_size(command->opcode) == 6) {
		address &= 0x1fffff;
		count = count ?: 256;
	} else if (cdb[1] & 0xe0) {
		return INVALID_BYTE(1); /* it asks for protection information */
	}
	if (address > disk->blocks || count > disk->blocks - address)
		return SENSE_OUT_OF_RANGE;
	if (command->effect != READS)
		return SENSE_NONE;
	if (count > SCSI_TRANSFER_MAX / SCSI_BLOCK_SIZE)
		return INVALID_BYTE(command->count.at);
	outcome->offset = (int64_t)(address * SCSI_BLOCK_SIZE);
	outcome->length = count * SCSI_BLOCK_SIZE;
	return SENSE_NONE;
}

static enum scsi_sense describe(const struct scsi_disk *disk, const struct command *command,
				const uint8_t *cdb, struct scsi_outcome *outcome)
{
	memset(outcome->data, 0, sizeof(outcome->data));

	int length = command->describe ? command->describe(disk, cdb, outcome->data) : 0;

	if (length < 0)
		return (enum scsi_sense)(-length);
	outcome->length = (uint64_t)length;
	if (command->count.size)
		outcome->length =
			min(outcome->length, get_big(cdb + command->count.at, command->count.size));
	return SENSE_NONE;
}

void scsi_execute(const struct scsi_disk *disk, uint64_t lun, const uint8_t cdb[SCSI_CDB_SIZE],
		  struct scsi_outcome *outcome)
{
	const struct command *command = find_command(cdb[0]);

	outcome->length = 0;
	outcome->offset = -1;
	if (lun && cdb[0] != INQUIRY && cdb[0] != REPORT_LUNS && cdb[0] != REQUEST_SENSE)
		outcome->sense = SENSE_NO_SUCH_UNIT;
	else if (!command)
		outcome->sense = memchr(writes, cdb[0], sizeof(writes)) ? SENSE_WRITE_PROTECTED
									: SENSE_INVALID_OPCODE;
	else if (command->action && command->action != (cdb[1] & 0x1f))
		outcome->sense = INVALID_BYTE(1);
	else if (command->effect == DESCRIBES)
		outcome->sense = describe(disk, command, cdb, outcome);
	else
		outcome->sense = locate(disk, command, cdb, outcome);
	if (lun && cdb[0] == INQUIRY)
		outcome->data[0] = 0x7f; /* no device can be here */
	if (lun && cdb[0] == REQUEST_SENSE)
		scsi_sense_data(SENSE_NO_SUCH_UNIT, outcome->data);
}

void scsi_sense_data(enum scsi_sense sense, uint8_t data[SCSI_SENSE_SIZE])
{
	memset(data, 0, SCSI_SENSE_SIZE);
	data[0] = 0x70;
	data[2] = (uint8_t)(sense >> 16);
	data[7] = SCSI_SENSE_SIZE - 8;
	put_big(data + 12, 2, sense & 0xffff);
	if (sense >> 24)
		put_big(data + 15, 3, 0xc00000 | sense >> 24);
}

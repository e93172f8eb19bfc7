#include "rofs/iscsi/pages.h"

#include <string.h>

#include "rofs/iscsi/pdu.h"

#define VENDOR "SPILLWAY"
#define ALL_PAGES 0x3f

enum vital_page {
	VITAL_LIST = 0x00,
	VITAL_SERIAL = 0x80,
	VITAL_IDENTITY = 0x83,
	VITAL_LIMITS = 0xb0,
	VITAL_CHARACTER = 0xb1,
};

/* Text in SCSI's data has no NUL. Returns its length. */
static int put_text(uint8_t *at, const char *text)
{
	return (int)((uint8_t *)mempcpy(at, text, strlen(text)) - at);
}

static int standard_inquiry(uint8_t *data)
{
	static const uint16_t standards[] = {0x00a0, 0x0960, 0x0460, 0x04c0};
	const int length = 74;

	data[2] = 6; /* SPC-4 */
	data[3] = 2; /* the format of this data */
	data[4] = length - 5;
	data[7] = 2; /* commands may be queued */
	put_text(data + 8, VENDOR "ROFS image      0001");
	for (size_t i = 0; i < ARRAY_SIZE(standards); i++) /* SAM-5, iSCSI, SPC-4, SBC-3 */
		put_big(data + 58 + 2 * i, 2, standards[i]);
	return length;
}

/* By the vendor's name and the serial number, and by a locally assigned NAA number. */
static int identity(const struct scsi_disk *disk, uint8_t *body)
{
	body[0] = 2; /* ASCII */
	body[1] = 1;
	body[3] = (uint8_t)put_text(body + 4, VENDOR);
	body[3] += (uint8_t)put_text(body + 4 + body[3], disk->serial);

	uint8_t *number = body + 4 + body[3];

	number[0] = 1; /* binary */
	number[1] = 3;
	number[3] = 8;
	put_big(number + 4, 8, UINT64_C(3) << 60 | strtoull(disk->serial, NULL, 16) >> 4);
	return (int)(number + 12 - body);
}

static int vital_page(const struct scsi_disk *disk, uint8_t page, uint8_t *body)
{
	static const uint8_t list[] = {VITAL_LIST, VITAL_SERIAL, VITAL_IDENTITY, VITAL_LIMITS,
				       VITAL_CHARACTER};

	switch (page) {
	case VITAL_LIST:
		memcpy(body, list, sizeof(list));
		return sizeof(list);
	case VITAL_SERIAL:
		return put_text(body, disk->serial);
	case VITAL_IDENTITY:
		return identity(disk, body);
	case VITAL_LIMITS:
		put_big(body + 4, 4, SCSI_TRANSFER_MAX / SCSI_BLOCK_SIZE);
		put_big(body + 8, 4, MIB / SCSI_BLOCK_SIZE); /* the best size of a transfer */
		return 60;
	case VITAL_CHARACTER:
		put_big(body, 2, 1); /* it does not rotate */
		return 60;
	default:
		return -INVALID_BYTE(2);
	}
}

int scsi_inquiry(const struct scsi_disk *disk, const uint8_t *cdb, uint8_t *data)
{
	if (!(cdb[1] & 1))
		return cdb[2] ? -INVALID_BYTE(2) : standard_inquiry(data);
	int length = vital_page(disk, cdb[2], data + 4);

	if (length < 0)
		return length;
	data[1] = cdb[2];
	put_big(data + 2, 2, (uint64_t)length);
	return 4 + length;
}

/* None of their settings can be changed, so the mask of those that can is all zeros. */
static int mode_pages(uint8_t wanted, bool mask, uint8_t *data)
{
	static const uint8_t pages[][20] = {
		{0x08, 18},				/* caching: nothing is written back */
		{0x0a, 10, 0x02, 0x10, [8] = 255, 255}, /* control: any order, never busy */
	};
	int length = 0;

	for (size_t i = 0; i < ARRAY_SIZE(pages); i++) {
		if (wanted != ALL_PAGES && wanted != pages[i][0])
			continue;
		memcpy(data + length, pages[i], mask ? 2 : 2 + (size_t)pages[i][1]);
		length += 2 + pages[i][1];
	}
	return length;
}

int scsi_mode_sense(const struct scsi_disk *disk, const uint8_t *cdb, uint8_t *data)
{
	enum {
		CURRENT,
		CHANGEABLE,
		DEFAULT,
		SAVED
	} control = cdb[2] >> 6;
	unsigned width = cdb[0] == 0x1a ? 1 : 2; /* of the header's lengths */
	unsigned header = 4 * width;
	unsigned descriptor = cdb[1] & 0x08 ? 0 : 8;
	int pages = mode_pages(cdb[2] & 0x3f, control == CHANGEABLE, data + header + descriptor);

	if (control == SAVED)
		return -SENSE_CANNOT_SAVE;
	if (!pages || (cdb[3] && cdb[3] != 0xff))
		return -INVALID_BYTE(pages ? 3 : 2);
	put_big(data, width, header + descriptor + (unsigned)pages - width);
	data[width + 1] = 0x90; /* write-protected; DPO and FUA are understood */
	data[header - 1] = (uint8_t)descriptor;
	if (descriptor) {
		put_big(data + header, 4, min(disk->blocks, (uint64_t)UINT32_MAX));
		put_big(data + header + 5, 3, SCSI_BLOCK_SIZE);
	}
	return (int)(header + descriptor) + pages;
}

/* What the disk says of itself. Each fills zeroed `data`, and returns the length or -sense. */
#pragma once

#include "rofs/iscsi/scsi.h"

int scsi_inquiry(const struct scsi_disk *disk, const uint8_t *cdb, uint8_t *data);
int scsi_mode_sense(const struct scsi_disk *disk, const uint8_t *cdb, uint8_t *data);

/* What went around the kernel, what did not and why, and LIBIO_REPORT. libio(7) has the names. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum tally {
	TALLY_READ_BYTES,
	TALLY_WRITE_BYTES,
	TALLY_METADATA_OPS,

	FALLBACK_FIRST,
	FALLBACK_KERNEL_HAS_FILE = FALLBACK_FIRST,
	FALLBACK_SHARED_OFFSET,
	FALLBACK_CONTENDED,
	FALLBACK_SIGNAL_HANDLER,
	FALLBACK_SERVER_UNREACHABLE,
	FALLBACK_SERVER_ERROR,
	FALLBACK_IDENTITY,
	FALLBACK_PATH,
	FALLBACK_UNSUPPORTED,

	TALLY_LIMIT
};

void tally(enum tally what, uint64_t amount);

/* Counts it, and returns TO_KERNEL. */
int fall_back(enum tally reason);

void report_start(const char *command);
void report_clear(void);
bool report_is_wanted(void);
void report_write(void);

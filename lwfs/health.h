/* What can be wrong with a server that still runs. The numbers are part of the protocol. */
#pragma once

#include <stdint.h>

enum {
	AILMENT_SLOW = 1 << 0,
	AILMENT_FAILING = 1 << 1,
	AILMENT_FULL = 1 << 2,
	AILMENT_SILENT = 1 << 3, /* the other servers don't hear from it */
	AILMENT_KINDS = 4
};

/* No fault, but a server's status gives it along with them. */
#define STATUS_DRAINING (1U << 31)

static inline const char *ailment_name(unsigned number)
{
	return (const char *[AILMENT_KINDS]){"slow", "failing", "nearly full", "silent"}[number];
}

/* As "slow, nearly full"; empty for none. */
struct ailment_label {
	char text[48];
};

struct ailment_label ailment_label(uint32_t ailments);

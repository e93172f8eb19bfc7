/* Checking a whole group, as `fsck` does, and `group remove --lost` afterwards. */
#pragma once

#include "hadash/site.h"

enum fsck_mode {
	FSCK_CHECK,
	FSCK_REPAIR,
	FSCK_LIST_LOSSES, /* repairs, and prints only what is lost */
};

/* The site is connected. Prints what it finds, and returns the exit status. */
int fsck_run(struct site *site, enum fsck_mode mode);

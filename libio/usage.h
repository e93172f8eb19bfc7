/* Counting the calls that go around the kernel, for the servers' monitors. The mount has the rest.
 */
#pragma once

#include "libio/files.h"

/* Returns the bytes that it told of. */
uint64_t file_post_usage(struct file *file);

/* The file need not be locked. `offset` may be USAGE_IN_ORDER. */
static inline void file_count(struct file *file, enum direction direction, uint64_t offset,
			      ssize_t moved)
{
	if (moved > 0 && file->mount->settings.node[0] &&
	    usage_count(&file->usage, direction, offset, (size_t)moved))
		file_post_usage(file);
}

/* Comes before a descriptor of it is closed. `file` may be NULL. */
void file_leave_usage(struct file *file);

/* Comes before the process ends or execs. */
void usage_send_all(void);

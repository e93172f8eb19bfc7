#pragma once

#include <errno.h>
#include <sys/stat.h>

#include "lwfs/protocol.h"

/* What programs are told to use as their buffer's size. */
#define PREFERRED_IO_SIZE (128 * KIB)

/* Leaves st_dev zero. */
static inline struct stat stat_of(const struct attr *attr)
{
	return (struct stat){
		.st_ino = attr->id.ino,
		.st_mode = attr->mode,
		.st_nlink = attr->nlink,
		.st_uid = attr->uid,
		.st_gid = attr->gid,
		.st_rdev = attr->rdev,
		.st_size = (off_t)attr->size,
		.st_blksize = PREFERRED_IO_SIZE,
		.st_blocks = (blkcnt_t)attr->blocks,
		.st_atim = attr->atime,
		.st_mtim = attr->mtime,
		.st_ctim = attr->ctime,
	};
}

/* Adds `given` or `now` to `*flags`, as `time` asks. */
static inline int choose_time(const struct timespec *time, uint32_t given, uint32_t now,
			      struct timespec *field, uint32_t *flags)
{
	if (!time || time->tv_nsec == UTIME_NOW) {
		*flags |= now;
		return 0;
	}
	if (time->tv_nsec == UTIME_OMIT)
		return 0;
	*field = *time;
	*flags |= given;
	return (uint64_t)time->tv_nsec < NS_PER_SECOND ? 0 : -EINVAL;
}

/* Fills in a SETATTR from the argument of utimensat(2). It may be left with no flag. */
static inline int request_set_times(struct request *request, const struct timespec times[2])
{
	struct attr *attr = &request->attr;

	return choose_time(times, SET_ATIME, SET_ATIME_NOW, &attr->atime, &request->flags)
		       ?: choose_time(times ? &times[1] : NULL, SET_MTIME, SET_MTIME_NOW,
				      &attr->mtime, &request->flags);
}

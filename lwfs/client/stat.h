#pragma once

#include <errno.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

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

static inline struct statvfs statvfs_of(const struct fs_stats *stats)
{
	return (struct statvfs){
		.f_bsize = stats->block_size,
		.f_frsize = stats->block_size,
		.f_blocks = stats->blocks,
		.f_bfree = stats->blocks_free,
		.f_bavail = stats->blocks_available,
		.f_files = stats->files,
		.f_ffree = stats->files_free,
		.f_favail = stats->files_free,
		.f_namemax = stats->name_max,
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

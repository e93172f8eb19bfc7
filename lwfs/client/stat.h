#pragma once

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

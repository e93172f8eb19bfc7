/* Calls on paths. */
#include "libio/directories.h"
#include "libio/paths.h"
#include "libio/wrap/data.h"
#include "libio/wrap/next.h"

/* With any other, the kernel is asked. */
#define PLAIN_STAT_FLAGS (AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT)
#define KNOWN_STATX_FIELDS (STATX_BASIC_STATS | STATX_MNT_ID)

static int attempt_stat(int start, const char *path, int flags, void *status, uint64_t *mount)
{
	if (flags & AT_EMPTY_PATH)
		descriptor_flush(start);
	if (flags & ~PLAIN_STAT_FLAGS)
		return TO_KERNEL;
	return path_stat(start, path, !(flags & AT_SYMLINK_NOFOLLOW), status, mount);
}

/* Programs built before glibc 2.33 call the names with an x, which later ones hide from dlsym. */
#define STATS(suffix)                                                                              \
	WRAPPER(int, stat##suffix, const char *path, struct stat##suffix *status)                  \
	{                                                                                          \
		return OR_ELSE(attempt_stat(AT_FDCWD, path, 0, status, NULL),                      \
			       NEXT(stat##suffix)(path, status));                                  \
	}                                                                                          \
	WRAPPER(int, lstat##suffix, const char *path, struct stat##suffix *status)                 \
	{                                                                                          \
		return OR_ELSE(attempt_stat(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, status, NULL),    \
			       NEXT(lstat##suffix)(path, status));                                 \
	}                                                                                          \
	WRAPPER(int, fstatat##suffix, int start, const char *path, struct stat##suffix *status,    \
		int flags)                                                                         \
	{                                                                                          \
		return OR_ELSE(attempt_stat(start, path, flags, status, NULL),                     \
			       NEXT(fstatat##suffix)(start, path, status, flags));                 \
	}                                                                                          \
	WRAPPER(int, __xstat##suffix, UNUSED int version, const char *path, void *status)          \
	{                                                                                          \
		return stat##suffix(path, status);                                                 \
	}                                                                                          \
	WRAPPER(int, __lxstat##suffix, UNUSED int version, const char *path, void *status)         \
	{                                                                                          \
		return lstat##suffix(path, status);                                                \
	}                                                                                          \
	WRAPPER(int, __fxstat##suffix, UNUSED int version, int fd, void *status)                   \
	{                                                                                          \
		return fstat##suffix(fd, status);                                                  \
	}                                                                                          \
	WRAPPER(int, __fxstatat##suffix, UNUSED int version, int start, const char *path,          \
		void *status, int flags)                                                           \
	{                                                                                          \
		return fstatat##suffix(start, path, status, flags);                                \
	}

STATS()
STATS(64)

static struct statx_timestamp timestamp_of(struct timespec time)
{
	return (struct statx_timestamp){.tv_sec = time.tv_sec, .tv_nsec = (uint32_t)time.tv_nsec};
}

static int attempt_statx(int start, const char *path, int flags, unsigned mask,
			 struct statx *result)
{
	struct stat status;
	uint64_t mount;

	/* The mount has no birth times either. */
	if (!result || (mask & ~(KNOWN_STATX_FIELDS | STATX_BTIME)))
		return TO_KERNEL;

	int error = attempt_stat(start, path, flags, &status, &mount);

	if (error)
		return error;
	*result = (struct statx){
		.stx_mask = KNOWN_STATX_FIELDS,
		.stx_blksize = (uint32_t)status.st_blksize,
		.stx_nlink = (uint32_t)status.st_nlink,
		.stx_uid = status.st_uid,
		.stx_gid = status.st_gid,
		.stx_mode = (uint16_t)status.st_mode,
		.stx_ino = status.st_ino,
		.stx_size = (uint64_t)status.st_size,
		.stx_blocks = (uint64_t)status.st_blocks,
		.stx_atime = timestamp_of(status.st_atim),
		.stx_ctime = timestamp_of(status.st_ctim),
		.stx_mtime = timestamp_of(status.st_mtim),
		.stx_rdev_major = major(status.st_rdev),
		.stx_rdev_minor = minor(status.st_rdev),
		.stx_dev_major = major(status.st_dev),
		.stx_dev_minor = minor(status.st_dev),
		.stx_mnt_id = mount,
	};
	return 0;
}

WRAPPER(int, statx, int start, const char *path, int flags, unsigned mask, struct statx *result)
{
	return OR_ELSE(attempt_statx(start, path, flags, mask, result),
		       NEXT(statx)(start, path, flags, mask, result));
}

WRAPPER(int, unlink, const char *path)
{
	return OR_ELSE(path_unlink(AT_FDCWD, path), NEXT(unlink)(path));
}

WRAPPER(int, unlinkat, int start, const char *path, int flags)
{
	return OR_ELSE(flags ? TO_KERNEL : path_unlink(start, path),
		       NEXT(unlinkat)(start, path, flags));
}

/* ASan calls this before it can run the code that it has instrumented. */
WRAPPER(__attribute__((no_sanitize("address", "undefined"))) int, mkdir, const char *path,
	mode_t mode)
{
	if (!next_mkdir.function)
		return (int)syscall(SYS_mkdirat, AT_FDCWD, path, mode);
	return OR_ELSE(path_mkdir(AT_FDCWD, path, mode), NEXT(mkdir)(path, mode));
}

WRAPPER(int, mkdirat, int start, const char *path, mode_t mode)
{
	return OR_ELSE(path_mkdir(start, path, mode), NEXT(mkdirat)(start, path, mode));
}

WRAPPER(int, chdir, const char *path)
{
	directories_note_chdir();
	return NEXT(chdir)(path);
}

WRAPPER(int, fchdir, int fd)
{
	directories_note_chdir();
	return NEXT(fchdir)(fd);
}

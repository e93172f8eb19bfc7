/* Calls on paths. */
#include "libio/directories.h"
#include "libio/paths.h"
#include "libio/wrap/data.h"
#include "libio/wrap/next.h"

/* With any other, the kernel is asked. */
#define PLAIN_STAT_FLAGS (AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT)
#define KNOWN_STATX_FIELDS (STATX_BASIC_STATS | STATX_MNT_ID)

static int attempt_stat(struct route *route, int flags, void *status, uint64_t *mount)
{
	int error = UNMOUNTED(unmounted_stat(route, flags, status));

	if (error != TO_KERNEL)
		return error;
	if (flags & AT_EMPTY_PATH)
		descriptor_flush(route->start);
	if (flags & ~PLAIN_STAT_FLAGS)
		return TO_KERNEL;
	return path_stat(route->start, route->path, !(flags & AT_SYMLINK_NOFOLLOW), status, mount);
}

#define STAT(name, parameters, start, flags, arguments)                                            \
	WRAPPER(int, name, UNWRAP parameters)                                                      \
	{                                                                                          \
		ROUTE(route, start, path);                                                         \
		return OR_ELSE(attempt_stat(&route, flags, status, NULL),                          \
			       NEXT(name)(UNWRAP arguments));                                      \
	}

/* Programs built before glibc 2.33 call the names with an x, which later ones hide from dlsym. */
#define STATS(suffix)                                                                              \
	STAT(stat##suffix, (const char *path, struct stat##suffix *status), AT_FDCWD, 0,           \
	     (route.path, status))                                                                 \
	STAT(lstat##suffix, (const char *path, struct stat##suffix *status), AT_FDCWD,             \
	     AT_SYMLINK_NOFOLLOW, (route.path, status))                                            \
	STAT(fstatat##suffix,                                                                      \
	     (int start, const char *path, struct stat##suffix *status, int flags), start, flags,  \
	     (start, route.path, status, flags))                                                   \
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

static int attempt_statx(struct route *route, int flags, unsigned mask, struct statx *result)
{
	struct stat status;
	uint64_t mount = 0;

	/* The mount has no birth times either. */
	bool is_plain = result && !(mask & ~(KNOWN_STATX_FIELDS | STATX_BTIME));
	int error = is_plain ? attempt_stat(route, flags, &status, &mount)
			     : UNMOUNTED(unmounted_stat(route, flags, result ? &status : NULL));

	if (error)
		return error;
	*result = (struct statx){
		.stx_mask = mount ? KNOWN_STATX_FIELDS : STATX_BASIC_STATS,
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
	ROUTE(route, start, path);

	return OR_ELSE(attempt_statx(&route, flags, mask, result),
		       NEXT(statx)(start, route.path, flags, mask, result));
}

static int attempt_unlink(struct route *route, int flags)
{
	int error = UNMOUNTED(unmounted_remove(route, flags));

	return error != TO_KERNEL || flags ? error : path_unlink(route->start, route->path);
}

WRAPPER(int, unlink, const char *path)
{
	ROUTE(route, AT_FDCWD, path);

	return OR_ELSE(attempt_unlink(&route, 0), NEXT(unlink)(route.path));
}

WRAPPER(int, unlinkat, int start, const char *path, int flags)
{
	ROUTE(route, start, path);

	return OR_ELSE(attempt_unlink(&route, flags), NEXT(unlinkat)(start, route.path, flags));
}

static int attempt_mkdir(struct route *route, mode_t mode)
{
	int error = UNMOUNTED(
		unmounted_make(route, S_IFDIR | (mode & (ACCESSPERMS | S_ISVTX)), 0, NULL));

	return error != TO_KERNEL ? error : path_mkdir(route->start, route->path, mode);
}

/* ASan calls this before it can run the code that it has instrumented. */
WRAPPER(__attribute__((no_sanitize("address", "undefined"))) int, mkdir, const char *path,
	mode_t mode)
{
	if (!next_mkdir.function)
		return (int)syscall(SYS_mkdirat, AT_FDCWD, path, mode);

	ROUTE(route, AT_FDCWD, path);

	return OR_ELSE(attempt_mkdir(&route, mode), NEXT(mkdir)(route.path, mode));
}

WRAPPER(int, mkdirat, int start, const char *path, mode_t mode)
{
	ROUTE(route, start, path);

	return OR_ELSE(attempt_mkdir(&route, mode), NEXT(mkdirat)(start, route.path, mode));
}

WRAPPER(int, chdir, const char *path)
{
	ROUTE(route, AT_FDCWD, path);

	directories_note_chdir();
	return OR_ELSE(UNMOUNTED(unmounted_chdir(&route, 0)),
		       unmounted_note_chdir(NEXT(chdir)(route.path)));
}

WRAPPER(int, fchdir, int fd)
{
	directories_note_chdir();
	return OR_ELSE(UNMOUNTED(fd < 0 ? TO_KERNEL : unmounted_chdir(ITSELF(fd), AT_EMPTY_PATH)),
		       unmounted_note_chdir(NEXT(fchdir)(fd)));
}

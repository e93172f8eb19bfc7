/* Calls on a file's rights, times, size and extended attributes, and on its file system. */
#include <sys/statvfs.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <utime.h>

#include "libio/wrap/data.h"
#include "libio/wrap/routes.h"

#define NO_FOLLOW AT_SYMLINK_NOFOLLOW

ON_PATH(int, access, (const char *path, int mode), unmounted_access(&route, 0, mode),
	(route.path, mode))
ON_PATH(int, eaccess, (const char *path, int mode), unmounted_access(&route, AT_EACCESS, mode),
	(route.path, mode))
ON_PATH(int, euidaccess, (const char *path, int mode), unmounted_access(&route, AT_EACCESS, mode),
	(route.path, mode))
ON_ROUTE(int, faccessat, (int start, const char *path, int mode, int flags), start,
	 unmounted_access(&route, flags, mode), (start, route.path, mode, flags))

ON_PATH(int, chmod, (const char *path, mode_t mode), unmounted_chmod(&route, 0, mode),
	(route.path, mode))
ON_PATH(int, lchmod, (const char *path, mode_t mode), unmounted_chmod(&route, NO_FOLLOW, mode),
	(route.path, mode))
ON_ROUTE(int, fchmodat, (int start, const char *path, mode_t mode, int flags), start,
	 unmounted_chmod(&route, flags, mode), (start, route.path, mode, flags))

ON_PATH(int, chown, (const char *path, uid_t uid, gid_t gid), unmounted_chown(&route, 0, uid, gid),
	(route.path, uid, gid))
ON_PATH(int, lchown, (const char *path, uid_t uid, gid_t gid),
	unmounted_chown(&route, NO_FOLLOW, uid, gid), (route.path, uid, gid))
ON_ROUTE(int, fchownat, (int start, const char *path, uid_t uid, gid_t gid, int flags), start,
	 unmounted_chown(&route, flags, uid, gid), (start, route.path, uid, gid, flags))

static int set_coarse_times(struct route *route, int flags, const struct timeval times[2])
{
	struct timespec fine[2];

	for (int i = 0; times && i < 2; i++) {
		bool is_valid = times[i].tv_usec >= 0 && times[i].tv_usec < 1000000;

		fine[i] =
			(struct timespec){times[i].tv_sec, is_valid ? 1000 * times[i].tv_usec : -1};
	}
	return unmounted_set_times(route, flags, times ? fine : NULL);
}

static int set_whole_seconds(struct route *route, const struct utimbuf *times)
{
	if (!times)
		return unmounted_set_times(route, 0, NULL);
	return unmounted_set_times(route, 0,
				   (struct timespec[]){{times->actime, 0}, {times->modtime, 0}});
}

ON_PATH(int, utime, (const char *path, const struct utimbuf *times),
	set_whole_seconds(&route, times), (route.path, times))
ON_PATH(int, utimes, (const char *path, const struct timeval times[2]),
	set_coarse_times(&route, 0, times), (route.path, times))
ON_PATH(int, lutimes, (const char *path, const struct timeval times[2]),
	set_coarse_times(&route, NO_FOLLOW, times), (route.path, times))
ON_ROUTE(int, futimesat, (int start, const char *path, const struct timeval times[2]), start,
	 set_coarse_times(path ? &route : ITSELF(start), path ? 0 : AT_EMPTY_PATH, times),
	 (start, route.path, times))
ON_ROUTE(int, utimensat, (int start, const char *path, const struct timespec times[2], int flags),
	 start, unmounted_set_times(&route, flags, times), (start, route.path, times, flags))

AFTER_FLUSH(fchmod, (int fd, mode_t mode), unmounted_chmod(ITSELF(fd), AT_EMPTY_PATH, mode),
	    (fd, mode))
AFTER_FLUSH(fchown, (int fd, uid_t uid, gid_t gid),
	    unmounted_chown(ITSELF(fd), AT_EMPTY_PATH, uid, gid), (fd, uid, gid))
AFTER_FLUSH(futimens, (int fd, const struct timespec times[2]),
	    unmounted_set_times(ITSELF(fd), AT_EMPTY_PATH, times), (fd, times))
AFTER_FLUSH(futimes, (int fd, const struct timeval times[2]),
	    set_coarse_times(ITSELF(fd), AT_EMPTY_PATH, times), (fd, times))

static int describe_space(struct route *route, int flags, void *result)
{
	struct statfs status;
	int error = unmounted_statfs(route, flags, &status);

	if (error)
		return error;
	*(struct statvfs *)result = (struct statvfs){
		.f_bsize = (unsigned long)status.f_bsize,
		.f_frsize = (unsigned long)status.f_frsize,
		.f_blocks = status.f_blocks,
		.f_bfree = status.f_bfree,
		.f_bavail = status.f_bavail,
		.f_files = status.f_files,
		.f_ffree = status.f_ffree,
		.f_favail = status.f_ffree,
		.f_fsid = (unsigned)status.f_fsid.__val[0],
		.f_flag = status.f_flags & (ST_NOSUID | ST_NODEV),
		.f_namemax = (unsigned long)status.f_namelen,
	};
	return 0;
}

#define LARGE_FORMS(suffix)                                                                        \
	ON_PATH(int, truncate##suffix, (const char *path, off_t length),                           \
		unmounted_truncate(&route, length), (route.path, length))                          \
	ON_PATH(int, statfs##suffix, (const char *path, struct statfs##suffix *status),            \
		unmounted_statfs(&route, 0, (void *)status), (route.path, status))                 \
	ON_DESCRIPTOR(int, fstatfs##suffix, (int fd, struct statfs##suffix *status),               \
		      unmounted_statfs(ITSELF(fd), AT_EMPTY_PATH, (void *)status), (fd, status))   \
	ON_PATH(int, statvfs##suffix, (const char *path, struct statvfs##suffix *status),          \
		describe_space(&route, 0, status), (route.path, status))                           \
	ON_DESCRIPTOR(int, fstatvfs##suffix, (int fd, struct statvfs##suffix *status),             \
		      describe_space(ITSELF(fd), AT_EMPTY_PATH, status), (fd, status))

LARGE_FORMS()
LARGE_FORMS(64)

/* libc has the same answers for /proc as for a mount, since it knows the limits of neither. */
WRAPPER(long, pathconf, const char *path, int name)
{
	ROUTE(route, AT_FDCWD, path);
	int error = UNMOUNTED(unmounted_access(&route, AT_EACCESS, F_OK));

	if (error && error != TO_KERNEL)
		return posix_result(error);
	return NEXT(pathconf)(error ? route.path : "/proc", name);
}

#define XATTR(...) (&(struct xattr_call){__VA_ARGS__})

/* `file` is the first parameter, `first` what the real call gets, and `where` the route. */
#define XATTRS(WRAP, prefix, file, first, where, how)                                              \
	WRAP(ssize_t, prefix##getxattr, (file, const char *name, void *value, size_t size),        \
	     unmounted_xattr(where, how, XATTR(OP_GETXATTR, name, value, size, 0)),                \
	     (first, name, value, size))                                                           \
	WRAP(int, prefix##setxattr,                                                                \
	     (file, const char *name, const void *value, size_t size, int flags),                  \
	     unmounted_xattr(where, how, XATTR(OP_SETXATTR, name, value, size, flags)),            \
	     (first, name, value, size, flags))                                                    \
	WRAP(ssize_t, prefix##listxattr, (file, char *names, size_t size),                         \
	     unmounted_xattr(where, how, XATTR(OP_LISTXATTR, NULL, names, size, 0)),               \
	     (first, names, size))                                                                 \
	WRAP(int, prefix##removexattr, (file, const char *name),                                   \
	     unmounted_xattr(where, how, XATTR(OP_REMOVEXATTR, name, NULL, 0, 0)), (first, name))

XATTRS(ON_PATH, , const char *path, route.path, &route, 0)
XATTRS(ON_PATH, l, const char *path, route.path, &route, NO_FOLLOW)
XATTRS(ON_DESCRIPTOR, f, int fd, fd, ITSELF(fd), AT_EMPTY_PATH)

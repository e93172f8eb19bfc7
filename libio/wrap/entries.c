/* The calls on a directory's entries that a mount leaves to the kernel, and those on real paths. */
#include <stdio.h>

#include "libio/wrap/routes.h"

ON_PATH(int, rmdir, (const char *path), unmounted_remove(&route, AT_REMOVEDIR), (route.path))

static int remove_either(struct route *route)
{
	int error = unmounted_remove(route, 0);

	return error == -EISDIR ? unmounted_remove(route, AT_REMOVEDIR) : error;
}

ON_PATH(int, remove, (const char *path), remove_either(&route), (route.path))

ON_PATH(int, symlink, (const char *target, const char *path),
	unmounted_make(&route, S_IFLNK | ACCESSPERMS, 0, target), (target, route.path))
ON_ROUTE(int, symlinkat, (const char *target, int start, const char *path), start,
	 unmounted_make(&route, S_IFLNK | ACCESSPERMS, 0, target), (target, start, route.path))
ON_PATH(int, mkfifo, (const char *path, mode_t mode),
	unmounted_make(&route, S_IFIFO | mode, 0, NULL), (route.path, mode))
ON_ROUTE(int, mkfifoat, (int start, const char *path, mode_t mode), start,
	 unmounted_make(&route, S_IFIFO | mode, 0, NULL), (start, route.path, mode))
ON_PATH(int, mknod, (const char *path, mode_t mode, dev_t device),
	S_ISDIR(mode) ? TO_KERNEL : unmounted_make(&route, mode, device, NULL),
	(route.path, mode, device))
ON_ROUTE(int, mknodat, (int start, const char *path, mode_t mode, dev_t device), start,
	 S_ISDIR(mode) ? TO_KERNEL : unmounted_make(&route, mode, device, NULL),
	 (start, route.path, mode, device))

#define ON_TWO(name, parameters, starts, attempt, arguments)                                       \
	WRAPPER(int, name, UNWRAP parameters)                                                      \
	{                                                                                          \
		const int both[] = {UNWRAP starts};                                                \
		ROUTE(from, both[0], path);                                                        \
		ROUTE(to, both[1], new_path);                                                      \
		return OR_ELSE(UNMOUNTED(attempt), NEXT(name)(UNWRAP arguments));                  \
	}

ON_TWO(rename, (const char *path, const char *new_path), (AT_FDCWD, AT_FDCWD),
       unmounted_rename(&from, &to, 0), (from.path, to.path))
ON_TWO(renameat, (int start, const char *path, int new_start, const char *new_path),
       (start, new_start), unmounted_rename(&from, &to, 0), (start, from.path, new_start, to.path))
ON_TWO(renameat2,
       (int start, const char *path, int new_start, const char *new_path, unsigned flags),
       (start, new_start), unmounted_rename(&from, &to, flags),
       (start, from.path, new_start, to.path, flags))
ON_TWO(link, (const char *path, const char *new_path), (AT_FDCWD, AT_FDCWD),
       unmounted_link(&from, &to, 0), (from.path, to.path))
ON_TWO(linkat, (int start, const char *path, int new_start, const char *new_path, int flags),
       (start, new_start), unmounted_link(&from, &to, flags),
       (start, from.path, new_start, to.path, flags))

/* The kernel's links to descriptors and to the working directory name only their stand-ins. */
static __attribute__((noinline)) ssize_t read_link(struct route *route, char *buffer, size_t size)
{
	ssize_t length = unmounted_read_link(route, buffer, size);
	const char *path = route->path;
	ROUTE(onward, AT_FDCWD, path);
	char resolved[PATH_MAX];

	if (length != TO_KERNEL || !path || !size ||
	    (strncmp(path, "/proc/", 6) != 0 && strncmp(path, "/dev/fd/", 8) != 0) ||
	    unmounted_real_path(&onward, resolved))
		return length;
	size = min(size, strlen(resolved));
	memcpy(buffer, resolved, size);
	return (ssize_t)size;
}

ON_PATH(ssize_t, readlink, (const char *path, char *buffer, size_t size),
	read_link(&route, buffer, size), (route.path, buffer, size))
ON_ROUTE(ssize_t, readlinkat, (int start, const char *path, char *buffer, size_t size), start,
	 read_link(&route, buffer, size), (start, route.path, buffer, size))
ON_PATH(ssize_t, __readlink_chk, (const char *path, char *buffer, size_t size, size_t room),
	size > room ? TO_KERNEL : read_link(&route, buffer, size), (route.path, buffer, size, room))
ON_ROUTE(ssize_t, __readlinkat_chk,
	 (int start, const char *path, char *buffer, size_t size, size_t room), start,
	 size > room ? TO_KERNEL : read_link(&route, buffer, size),
	 (start, route.path, buffer, size, room))

/* With no buffer, `*buffer` gets a new one; of `size` bytes, unless that is 0. */
static __attribute__((noinline)) int resolve(struct route *route, char **buffer, size_t size)
{
	char resolved[PATH_MAX];
	int error = unmounted_real_path(route, resolved);

	if (error)
		return error;
	if (size ? strlen(resolved) >= size : *buffer != NULL)
		return size ? -ERANGE : -EINVAL;
	*buffer = *buffer ?: malloc(size ?: strlen(resolved) + 1);
	if (*buffer)
		stpcpy(*buffer, resolved);
	return *buffer ? 0 : -ENOMEM;
}

#define RESOLVER(name, parameters, of_path, into, room, arguments)                                 \
	WRAPPER(char *, name, UNWRAP parameters)                                                   \
	{                                                                                          \
		ROUTE(route, AT_FDCWD, of_path);                                                   \
		char *result = (into);                                                             \
		int error = UNMOUNTED(resolve(&route, &result, room));                             \
		if (error == TO_KERNEL)                                                            \
			return NEXT(name)(UNWRAP arguments);                                       \
		return error ? fail_with(error) : result;                                          \
	}

RESOLVER(realpath, (const char *path, char *buffer), path, buffer, buffer ? PATH_MAX : 0,
	 (route.path, buffer))
RESOLVER(__realpath_chk, (const char *path, char *buffer, size_t room), path, buffer, room,
	 (route.path, buffer, room))
RESOLVER(canonicalize_file_name, (const char *path), path, NULL, 0, (route.path))
RESOLVER(getcwd, (char *buffer, size_t size), ".", buffer, size, (buffer, size))
RESOLVER(__getcwd_chk, (char *buffer, size_t size, size_t room), size > room ? NULL : ".", buffer,
	 size, (buffer, size, room))
RESOLVER(get_current_dir_name, (void), ".", NULL, 0, ())

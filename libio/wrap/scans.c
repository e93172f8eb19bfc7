/* scandir and glob, which in libc call no wrapper. */
#include <dirent.h>
#include <glob.h>

#include "libio/wrap/routes.h"

struct scan {
	int (*selects)(const struct dirent *);
	int (*compares)(const struct dirent **, const struct dirent **);
	struct dirent **entries;
	size_t count, room;
};

static int add_entry(struct scan *scan, const struct dirent *entry)
{
	if (scan->count == scan->room) {
		size_t room = max(2 * scan->room, (size_t)16);
		struct dirent **grown = reallocarray(scan->entries, room, sizeof(void *));

		if (!grown)
			return -ENOMEM;
		scan->entries = grown;
		scan->room = room;
	}

	struct dirent *copy = malloc(entry->d_reclen);

	if (!copy)
		return -ENOMEM;
	scan->entries[scan->count++] = memcpy(copy, entry, entry->d_reclen);
	return 0;
}

static int collect(DIR *stream, struct scan *scan)
{
	for (int error = 0;;) {
		errno = 0;

		const struct dirent *entry = readdir(stream);

		if (!entry)
			return -errno;
		if (!scan->selects || scan->selects(entry))
			error = add_entry(scan, entry);
		if (error)
			return error;
	}
}

static int compare(const void *a, const void *b, void *scan)
{
	return ((struct scan *)scan)
		->compares((const struct dirent **)a, (const struct dirent **)b);
}

static int scan_directory(struct route *route, void *result, void *selects, void *compares)
{
	struct scan scan = {.selects = selects, .compares = compares};
	int saved_errno = errno;
	int fd = unmounted_open(route, O_RDONLY | O_DIRECTORY | O_CLOEXEC, 0);

	if (fd < 0)
		return fd;

	DIR *stream = fdopendir(fd);
	int error = stream ? collect(stream, &scan) : -errno;

	if (stream)
		closedir(stream);
	else
		close(fd);
	errno = saved_errno;
	if (error) {
		while (scan.count)
			free(scan.entries[--scan.count]);
		free(scan.entries);
		return error;
	}
	if (compares && scan.count)
		qsort_r(scan.entries, scan.count, sizeof(void *), compare, &scan);
	*(struct dirent ***)result = scan.entries;
	return (int)scan.count;
}

#define SCAN_PARAMETERS(entry)                                                                     \
	const char *path, struct entry ***result, int (*selects)(const struct entry *),            \
		int (*compares)(const struct entry **, const struct entry **)

/* glob can be told which functions to call. */
#define SCANNERS(suffix)                                                                           \
	ON_PATH(int, scandir##suffix, (SCAN_PARAMETERS(dirent##suffix)),                           \
		scan_directory(&route, result, selects, compares),                                 \
		(route.path, result, selects, compares))                                           \
	ON_ROUTE(int, scandirat##suffix, (int start, SCAN_PARAMETERS(dirent##suffix)), start,      \
		 scan_directory(&route, result, selects, compares),                                \
		 (start, route.path, result, selects, compares))                                   \
	WRAPPER(int, glob##suffix, const char *pattern, int flags,                                 \
		int (*on_error)(const char *, int), glob##suffix##_t *found)                       \
	{                                                                                          \
		if (!has_volumes || !found || (flags & GLOB_ALTDIRFUNC))                           \
			return NEXT(glob##suffix)(pattern, flags, on_error, found);                \
		found->gl_opendir = (void *)opendir;                                               \
		found->gl_readdir = (void *)readdir;                                               \
		found->gl_closedir = (void *)closedir;                                             \
		found->gl_stat = stat##suffix;                                                     \
		found->gl_lstat = lstat##suffix;                                                   \
		int result =                                                                       \
			NEXT(glob##suffix)(pattern, flags | GLOB_ALTDIRFUNC, on_error, found);     \
		found->gl_flags &= ~GLOB_ALTDIRFUNC;                                               \
		return result;                                                                     \
	}

SCANNERS()
SCANNERS(64)

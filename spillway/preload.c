/*
 * The loader splits LD_PRELOAD at spaces and colons, and has no way to quote them. It splits
 * LD_LIBRARY_PATH only at colons and semicolons, so a library under a name with a space in it is
 * preloaded by its bare name and found through that.
 */
#include "spillway/preload.h"

#include <errno.h>
#include <libgen.h>
#include <string.h>

#include "spillway/locate.h"

struct library {
	const char *source; /* the directory that builds it */
	const char *name;
};

/* LIBIO, and then the plugins, of which the first PLUGINS_BUILT exist. */
static const struct library libraries[] = {
	{"libio", "libio.so"},
	{"hadafs/hdf5", "libhadafs_hdf5_shim.so"},
	{"hadafs/netcdf", "libhadafs_netcdf.so"},
};

static bool is_library(const char *entry, const struct library *library)
{
	const char *slash = strrchr(entry, '/');
	const char *name = slash ? slash + 1 : entry;
	size_t length = strlen(library->name);

	return !strncmp(name, library->name, length) && (!name[length] || name[length] == '.');
}

static char *append_entry(char *list, char *end, const char *entry)
{
	return stpcpy(end == list ? end : stpcpy(end, ":"), entry);
}

/*
 * Makes `path`, or nothing, the only copy of `library` in LD_PRELOAD. A new one goes last:
 * sanitizers must come first, and a tracer should see calls before Spillway takes them.
 */
static int set_preload(const struct library *library, const char *path)
{
	const char *current = getenv("LD_PRELOAD");
	AUTO_FREE char *old = strdup(current ? current : "");
	AUTO_FREE char *list = old ? calloc(1, strlen(old) + sizeof(struct path) + 1) : NULL;
	char *end = list;
	char *rest;

	if (!list)
		return -ENOMEM;
	for (char *entry = strtok_r(old, " :", &rest); entry; entry = strtok_r(NULL, " :", &rest)) {
		if (!is_library(entry, library)) {
			end = append_entry(list, end, entry);
		} else if (path) {
			end = append_entry(list, end, path);
			path = NULL;
		}
	}
	if (path)
		append_entry(list, end, path);
	return (*list ? setenv("LD_PRELOAD", list, true) : unsetenv("LD_PRELOAD")) ? -errno : 0;
}

static int search_first(const char *directory)
{
	const char *current = getenv("LD_LIBRARY_PATH");
	size_t length = strlen(directory);
	char *list;

	if (!current || !*current)
		return setenv("LD_LIBRARY_PATH", directory, true) ? -errno : 0;
	if (strcspn(current, ":") == length && !strncmp(current, directory, length))
		return 0;
	if (asprintf(&list, "%s:%s", directory, current) < 0)
		return -ENOMEM;
	int error = setenv("LD_LIBRARY_PATH", list, true) ? -errno : 0;

	free(list);
	return error;
}

static int explain(int error, struct problem *problem)
{
	return error ? problem_set(problem, error, "cannot set LD_PRELOAD: %s", strerror(-error))
		     : 0;
}

static int add(const struct library *library, bool *by_search, struct problem *problem)
{
	struct path path;
	int error = locate_library(library->source, library->name, &path, problem);

	if (error)
		return error;
	if (!strpbrk(path.text, " :"))
		return explain(set_preload(library, path.text), problem);
	if (strpbrk(path.text, ":;"))
		return problem_set(problem, -EINVAL,
				   "the loader cannot preload %s; move Spillway to a path with no "
				   "colon or semicolon",
				   path.text);
	*by_search = true;
	error = search_first(dirname(path.text));
	return explain(error ? error : set_preload(library, library->name), problem);
}

int preload_add(bool with_plugins, bool *by_search, struct problem *problem)
{
	size_t count = with_plugins ? 1 + PLUGINS_BUILT : 1;
	int error = 0;

	*by_search = false;
	if (with_plugins && !PLUGINS_BUILT)
		return problem_set(problem, -ENOTSUP,
				   "--plugins: this Spillway has none; install HDF5's and NetCDF's "
				   "headers, and build it again");
	for (size_t i = 0; !error && i < count; i++)
		error = add(&libraries[i], by_search, problem);
	return error;
}

int preload_remove(struct problem *problem)
{
	int error = 0;

	for (size_t i = 0; !error && i < ARRAY_SIZE(libraries); i++)
		error = set_preload(&libraries[i], NULL);
	return explain(error, problem);
}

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

#define LIBIO "libio.so"

static bool is_libio(const char *entry)
{
	const char *slash = strrchr(entry, '/');
	const char *name = slash ? slash + 1 : entry;

	return !strcmp(name, LIBIO) || !strncmp(name, LIBIO ".", strlen(LIBIO "."));
}

static char *append_entry(char *list, char *end, const char *entry)
{
	return stpcpy(end == list ? end : stpcpy(end, ":"), entry);
}

/*
 * Makes `libio`, or nothing, the only LIBIO in LD_PRELOAD. A new one goes last: sanitizers must
 * come first, and a tracer should see calls before LIBIO takes them.
 */
static int set_preload(const char *libio)
{
	const char *current = getenv("LD_PRELOAD");
	AUTO_FREE char *old = strdup(current ? current : "");
	AUTO_FREE char *list = old ? calloc(1, strlen(old) + sizeof(struct path) + 1) : NULL;
	char *end = list;
	char *rest;

	if (!list)
		return -ENOMEM;
	for (char *entry = strtok_r(old, " :", &rest); entry; entry = strtok_r(NULL, " :", &rest)) {
		if (!is_libio(entry)) {
			end = append_entry(list, end, entry);
		} else if (libio) {
			end = append_entry(list, end, libio);
			libio = NULL;
		}
	}
	if (libio)
		append_entry(list, end, libio);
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

int preload_add(bool *by_search, struct problem *problem)
{
	struct path libio;
	int error = locate_library("libio", LIBIO, &libio, problem);

	if (error)
		return error;
	*by_search = strpbrk(libio.text, " :");
	if (!*by_search)
		return explain(set_preload(libio.text), problem);
	if (strpbrk(libio.text, ":;"))
		return problem_set(problem, -EINVAL,
				   "the loader cannot preload %s; move Spillway to a path with no "
				   "colon or semicolon",
				   libio.text);
	error = search_first(dirname(libio.text));
	return explain(error ? error : set_preload(LIBIO), problem);
}

int preload_remove(struct problem *problem)
{
	return explain(set_preload(NULL), problem);
}

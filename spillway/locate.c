#include "spillway/locate.h"

#include <errno.h>
#include <libgen.h>
#include <string.h>

/* Takes from `here` the steps that lead from `from` to `to`. Those two end in a slash. */
static struct path retrace(const char *here, const char *from, const char *to)
{
	struct path path = path_format("%s", here);
	size_t shared = 0;

	for (size_t i = 0; from[i] && from[i] == to[i]; i++)
		if (from[i] == '/')
			shared = i + 1;
	for (const char *step = from + shared; (step = strchr(step, '/')); step++) {
		char *last = strrchr(path.text, '/');

		if (last)
			*last = '\0';
	}
	return path_format("%s/%s", path.text, to + shared);
}

static int locate(const char *installed_in, const char *source, const char *name,
		  struct path *found, struct problem *problem)
{
	AUTO_FREE char *self = realpath("/proc/self/exe", NULL);

	if (!self)
		return problem_set(problem, -errno, "cannot read /proc/self/exe: %m; mount /proc");
	const char *here = dirname(self);
	struct path installed = path_format("%s%s", retrace(here, BINDIR, installed_in).text, name);
	struct path built = retrace(here, "/spillway/", path_format("/%s/%s", source, name).text);

	*found = access(installed.text, F_OK) ? built : installed;
	if (access(found->text, F_OK))
		return problem_set(problem, -ENOENT,
				   "found neither %s nor %s; build or install all of Spillway",
				   installed.text, built.text);
	return 0;
}

int locate_program(const char *source, const char *name, struct path *found,
		   struct problem *problem)
{
	return locate(SBINDIR, source, name, found, problem);
}

int locate_command(const char *source, const char *name, struct path *found,
		   struct problem *problem)
{
	return locate(BINDIR, source, name, found, problem);
}

int locate_library(const char *source, const char *name, struct path *found,
		   struct problem *problem)
{
	return locate(LIBDIR, source, name, found, problem);
}

#include "core/setup/path.h"

#include <stdio.h>
#include <string.h>

#include "core/util.h"

/* ".." stays, since what it means depends on symbolic links. */
static void tidy(char *path)
{
	const char *part = path;
	char *end = path;

	while (*(part += strspn(part, "/"))) {
		size_t length = strcspn(part, "/");

		if (length != 1 || *part != '.') {
			*end++ = '/';
			memmove(end, part, length);
			end += length;
		}
		part += length;
	}
	if (end == path)
		end++;
	*end = '\0';
}

char *path_absolute(const char *base, const char *path)
{
	bool is_absolute = path[0] == '/';
	AUTO_FREE char *working_directory = is_absolute || base ? NULL : getcwd(NULL, 0);
	char *joined;

	base = is_absolute ? "" : base ?: working_directory;
	if (!base || asprintf(&joined, "%s/%s", base, path) < 0)
		return NULL;
	tidy(joined);
	return joined;
}

bool path_is_within(const char *path, const char *directory)
{
	size_t length = strcmp(directory, "/") ? strlen(directory) : 0;

	return !strncmp(path, directory, length) && (!path[length] || path[length] == '/');
}

struct path path_format(const char *format, ...)
{
	struct path path;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(path.text, sizeof(path.text), format, arguments);
	va_end(arguments);
	return path;
}

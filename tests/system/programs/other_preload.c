/*
 * A preloaded library such as profilers are. It wraps write(), and does I/O of its own in its
 * constructor and destructor, which may run before LIBIO has started or after it has ended.
 */
#include <dlfcn.h>
#include <fcntl.h>

#include "must.h"

static int saw_stdout;

ssize_t write(int fd, const void *buffer, size_t size)
{
	ssize_t (*next)(int, const void *, size_t) = dlsym(RTLD_NEXT, "write");

	saw_stdout |= fd == STDOUT_FILENO;
	return next(fd, buffer, size);
}

static void note(const char *line, size_t size)
{
	int fd = open("profile", O_WRONLY | O_CREAT | O_APPEND, 0644);

	MUST(write(fd, line, size) == (ssize_t)size && close(fd) == 0);
}

__attribute__((constructor)) static void begin(void)
{
	note("begin\n", 6);
}

__attribute__((destructor)) static void end(void)
{
	if (saw_stdout)
		note("stdout\n", 7);
	note("end\n", 4);
}

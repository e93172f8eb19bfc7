#include "hadafs/server/memory.h"

#include "core/setup/log.h"

void give_up(const char *why)
{
	log_error("stopping, since the store can't be changed: %s", why);
	_exit(EXIT_FAILURE);
}

void *must_realloc(void *memory, size_t size)
{
	memory = realloc(memory, size ?: 1);
	if (!memory)
		give_up("out of memory");
	return memory;
}

void *must_calloc(size_t size)
{
	return memset(must_realloc(NULL, size), 0, size);
}

void *must_copy(const void *bytes, size_t size)
{
	void *copy = must_realloc(NULL, size);

	return size ? memcpy(copy, bytes, size) : copy;
}

char *must_strdup(const char *text)
{
	return must_copy(text, strlen(text) + 1);
}

char *path_join(const char *directory, const char *name)
{
	char *path = must_realloc(NULL, strlen(directory) + strlen(name) + 2);
	char *end = stpcpy(path, directory);

	if (*directory && *name && *name != '/' && end[-1] != '/')
		*end++ = '/';
	stpcpy(end, name);
	return path;
}

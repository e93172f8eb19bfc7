/* Memory that grows. A server that can't get more ends, as it does for its tables. */
#pragma once

#include "hadafs/server/store/db.h"

/* Appends a zeroed element to an array that only this has made, and gives its address. */
#define APPEND(array, count)                                                                       \
	({                                                                                         \
		if (!((count) & ((count)-1)))                                                      \
			(array) =                                                                  \
				must_realloc(array, (2 * (size_t)(count) + 1) * sizeof(*(array))); \
		(__typeof__(array))memset(&(array)[(count)++], 0, sizeof(*(array)));               \
	})

struct bytes {
	uint8_t *data;
	size_t size, room;
};

static inline void bytes_free(struct bytes *bytes)
{
	free(bytes->data);
	*bytes = (struct bytes){0};
}

#define AUTO_BYTES(name) __attribute__((cleanup(bytes_free))) struct bytes name = {0}

/* A wire over `size` spare bytes. What it has used is then added to `bytes->size`. */
static inline struct wire bytes_spare(struct bytes *bytes, size_t size)
{
	if (!bytes->data || bytes->room - bytes->size < size) {
		bytes->room = 2 * bytes->size + size + 1;
		bytes->data = must_realloc(bytes->data, bytes->room);
	}
	return wire_over(bytes->data + bytes->size, size);
}

static inline void bytes_add(struct bytes *bytes, const void *data, size_t size)
{
	struct wire spare = bytes_spare(bytes, size);

	wire_put(&spare, data, size);
	bytes->size += size;
}

/* Appends what the codec function `code` makes of `value`, which is at most `size` bytes. */
#define BYTES_CODE(bytes, size_max, code, value)                                                   \
	do {                                                                                       \
		struct wire spare = bytes_spare(bytes, size_max);                                  \
		code((struct codec){&spare, false}, value);                                        \
		(bytes)->size += spare.failed ? 0 : wire_used(&spare);                             \
	} while (0)

static inline struct wire bytes_wire(const struct bytes *bytes)
{
	return wire_over(bytes->data, bytes->size);
}

/* "directory/name", with no slash if either is empty. The caller frees it. */
static inline char *path_join(const char *directory, const char *name)
{
	char *path = must_realloc(NULL, strlen(directory) + strlen(name) + 2);
	char *end = stpcpy(path, directory);

	if (*directory && *name && *name != '/' && end[-1] != '/')
		*end++ = '/';
	stpcpy(end, name);
	return path;
}

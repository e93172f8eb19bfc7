/* Memory. A server that can't get more ends: half of a change is worse than a restart. */
#pragma once

#include "core/codec.h"
#include "core/util.h"

_Noreturn void give_up(const char *why);

/* The caller frees what these give. */
void *must_realloc(void *memory, size_t size);
void *must_calloc(size_t size);
void *must_copy(const void *bytes, size_t size);
char *must_strdup(const char *text);

/* "directory/name", with no slash if either is empty. */
char *path_join(const char *directory, const char *name);

/* Appends a zeroed element to an array that only this has made, and gives its address. */
#define APPEND(array, count)                                                                       \
	({                                                                                         \
		const size_t element_size = sizeof(__typeof__(*(array)));                          \
		if (!((count) & ((count)-1)))                                                      \
			(array) = must_realloc(array, (2 * (size_t)(count) + 1) * element_size);   \
		(__typeof__(array))memset(&(array)[(count)++], 0, element_size);                   \
	})

struct buffer {
	uint8_t *data;
	size_t size, room;
};

static inline void buffer_free(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){0};
}

#define AUTO_BUFFER(name) __attribute__((cleanup(buffer_free))) struct buffer name = {0}

/* A wire over `size` spare bytes. What it has used is then added to `buffer->size`. */
static inline struct wire buffer_spare(struct buffer *buffer, size_t size)
{
	if (!buffer->data || buffer->room - buffer->size < size) {
		buffer->room = 2 * buffer->size + size + 1;
		buffer->data = must_realloc(buffer->data, buffer->room);
	}
	return wire_over(buffer->data + buffer->size, size);
}

static inline void buffer_add(struct buffer *buffer, const void *data, size_t size)
{
	struct wire spare = buffer_spare(buffer, size);

	wire_put(&spare, data, size);
	buffer->size += size;
}

/* Appends what the codec function `code` makes of `value`, which is at most `size` bytes. */
#define BUFFER_CODE(buffer, size_max, code, value)                                                 \
	do {                                                                                       \
		struct wire spare = buffer_spare(buffer, size_max);                                \
		code((struct codec){&spare, false}, value);                                        \
		(buffer)->size += spare.failed ? 0 : wire_used(&spare);                            \
	} while (0)

static inline struct wire buffer_wire(const struct buffer *buffer)
{
	return wire_over(buffer->data, buffer->size);
}

/* Sizes and counts as people type and read them. */
#pragma once

#include <stdint.h>

/* Reads 4096, 4k, 1M or 2GiB. Units are powers of 1,024. Gives -EINVAL or -ERANGE. */
int size_parse(const char *text, uint64_t *size);

/* Reads a plain decimal number, with no sign. Gives -EINVAL, or -ERANGE outside `least`..`most`. */
int number_parse(const char *text, uint64_t least, uint64_t most, uint64_t *number);

/* A size for people to read: "512 B", "1.5 GiB". */
struct size_label {
	char text[16];
};

struct size_label size_label(uint64_t size);

#pragma once

#include <stdint.h>

/* Reads 4096, 4k, 1M or 2GiB. Units are powers of 1,024. Gives -EINVAL or -ERANGE. */
int size_parse(const char *text, uint64_t *size);

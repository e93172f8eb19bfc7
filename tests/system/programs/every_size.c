/*
 * every_size write|read FILE LARGEST
 *
 * Writes a file, or reads and checks it, by single calls of sizes from 1 byte to LARGEST, and
 * prints how many bytes that makes. Built with -DBY_API, it uses libhadafs.
 */
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "must.h"

#ifdef BY_API
#include <hadafs.h>

typedef struct hadafs_file *handle;
#define open(path, flags, mode) hadafs_open(hadafs_connect(NULL, 0), path, flags, mode)
#define read hadafs_read
#define write hadafs_write
#define close hadafs_close
#else
typedef int handle;
#endif

/* Each word depends on the call and on its place in it. */
static void fill(uint64_t *words, size_t size)
{
	for (size_t i = 0; i <= size / sizeof(*words); i++)
		words[i] = (size << 32 | i) * UINT64_C(0x9e3779b97f4a7c15) + size;
}

static size_t move(handle file, bool writes, size_t size)
{
	uint64_t *words = malloc(size + sizeof(*words));
	char *block = malloc(size + 1), *got = block + 1; /* unaligned */

	MUST(words && block);
	fill(words, size);
	if (writes)
		MUST(write(file, words, size) == (ssize_t)size);
	else
		MUST(read(file, got, size) == (ssize_t)size && memcmp(got, words, size) == 0);
	free(words);
	free(block);
	return size;
}

int main(int argc, char **argv)
{
	/* On either side of an inline message, a message, a region, a piece and a frame. */
	static const size_t sizes[] = {1,      2,      150,	300,	 4096,
				       8100,   8193,   65535,	65536,	 100000,
				       262144, 262145, 1048575, 1048576, 1048577};

	MUST(argc == 4);

	bool writes = strcmp(argv[1], "write") == 0;
	handle file = open(argv[2], writes ? O_WRONLY | O_CREAT | O_TRUNC : O_RDONLY, 0644);
	size_t total = 0;

	MUST((intptr_t)file > 0);
	for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++)
		total += move(file, writes, sizes[i]);
	total += move(file, writes, strtoul(argv[3], NULL, 10));
	MUST(writes || read(file, &(char){0}, 1) == 0);
	MUST(close(file) == 0);
	printf("%zu\n", total);
	return 0;
}

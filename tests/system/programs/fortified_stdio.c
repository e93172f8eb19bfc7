/* Mixes stdio, mkstemp, freopen, statx and plain descriptors on ./f, whose full path is argv[1]. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "must.h"

static void write_by_stdio(const char *path)
{
	char name[] = "tmpXXXXXX", word[8];
	struct stat status;
	FILE *file = fdopen(mkstemp(name), "w+");

	MUST(file);
	MUST(fprintf(file, "step %d\n", 42) == 8 && fflush(file) == 0);
	MUST(fstat(fileno(file), &status) == 0 && status.st_size == 8);
	rewind(file);
	MUST(fscanf(file, "step %7s", word) == 1 && strcmp(word, "42") == 0);
	MUST(fclose(file) == 0 && rename(name, path) == 0);

	file = fopen(path, "a");
	MUST(file && fputs("more\n", file) >= 0 && ftell(file) == 13 && fclose(file) == 0);
}

static void read_by_descriptor(const char *path)
{
	/* Values that are not constant select __open_2, __openat_2, __read_chk and __pread_chk. */
	volatile int flags = O_RDONLY;
	volatile size_t five = 5;
	char buffer[64];
	struct statx status;
	int fd = open(path, flags);

	MUST(read(fd, buffer, five) == 5 && memcmp(buffer, "step ", 5) == 0);
	fd = openat(AT_FDCWD, "f", flags);
	MUST(pread(fd, buffer, five, 8) == 5 && memcmp(buffer, "more\n", 5) == 0);
	MUST(statx(fd, "", AT_EMPTY_PATH, STATX_SIZE, &status) == 0 && status.stx_size == 13);
}

int main(int argc, char **argv)
{
	MUST(argc == 2);
	write_by_stdio(argv[1]);
	read_by_descriptor(argv[1]);
	MUST(freopen(argv[1], "a", stdout));
	printf("flushed by exit\n");
	return 0;
}

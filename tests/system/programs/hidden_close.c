/*
 * hidden_close LOCAL_FILE
 *
 * A descriptor is closed in ways that never call close(), and its number goes to a local file.
 */
#include <sys/syscall.h>

#include "records.h"

static void by_fclose(int fd)
{
	MUST(fclose(fdopen(fd, "w")) == 0);
}

static void by_raw_close(int fd)
{
	MUST(syscall(SYS_close, fd) == 0);
}

static void by_raw_close_range(int fd)
{
	MUST(syscall(SYS_close_range, fd, fd, 0) == 0);
}

static void reuse_after(void (*end)(int), const char *local)
{
	int fd = create_file("f");

	write_record(fd, 0);
	end(fd);
	FILE *file = fopen(local, "w");

	MUST(file && fileno(file) == fd);
	write_record(fd, 0);
	write_record(fd, 1);
	MUST(fclose(file) == 0);
	expect_records("f", 1);
	expect_records(local, 2);
}

int main(int argc, char **argv)
{
	MUST(argc == 2);
	reuse_after(by_fclose, argv[1]);
	reuse_after(by_raw_close, argv[1]);
	reuse_after(by_raw_close_range, argv[1]);
	return 0;
}

/*
 * sweep close|close_range|closefrom|raw-close_range|dup2
 *
 * Does away with every descriptor above its own file's, as daemons do, then takes the numbers that
 * were in use for a pipe. File I/O must go on, and no byte of it may land in the pipe.
 */
#include <stdbool.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "records.h"

enum {
	FILE_FD = 5,
	FIRST_SWEPT = 6,
	MOST_FDS = 1 << 16,
	BATCH = 50
};

static void sweep(const char *how, int limit)
{
	if (strcmp(how, "close") == 0) {
		for (int fd = FIRST_SWEPT; fd < limit; fd++)
			close(fd);
	} else if (strcmp(how, "close_range") == 0) {
		MUST(close_range(FIRST_SWEPT, ~0U, 0) == 0);
	} else if (strcmp(how, "closefrom") == 0) {
		closefrom(FIRST_SWEPT);
	} else if (strcmp(how, "raw-close_range") == 0) {
		MUST(syscall(SYS_close_range, FIRST_SWEPT, ~0U, 0) == 0);
	}
}

static int descriptor_limit(void)
{
	struct rlimit limit;

	MUST(getrlimit(RLIMIT_NOFILE, &limit) == 0);
	return limit.rlim_cur < MOST_FDS ? (int)limit.rlim_cur : MOST_FDS;
}

int main(int argc, char **argv)
{
	static bool was_open[MOST_FDS];
	int limit = descriptor_limit(), ends[2];
	uint32_t count = 0;
	char byte;

	MUST(argc == 2 && pipe2(ends, O_NONBLOCK) == 0 && create_file("f") == FILE_FD);
	for (int round = 0; round < 3; round++) {
		for (int i = 0; i < BATCH; i++)
			write_record(FILE_FD, count++);
		for (int fd = FIRST_SWEPT; fd < limit; fd++)
			was_open[fd] = syscall(SYS_fcntl, fd, F_GETFD) >= 0;
		sweep(argv[1], limit);
		for (int fd = FIRST_SWEPT; fd < limit; fd++)
			MUST(!was_open[fd] || dup2(ends[1], fd) == fd);

		write_record(FILE_FD, count++);
		expect_records("f", count);
		MUST(read(ends[0], &byte, 1) == -1 && errno == EAGAIN);
		for (int fd = FIRST_SWEPT; fd < limit; fd++)
			MUST(!was_open[fd] ||
			     (write(fd, "x", 1) == 1 && read(ends[0], &byte, 1) == 1));
	}
	return 0;
}

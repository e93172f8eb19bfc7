/*
 * fork_among_threads [CHILDREN]
 *
 * A child that is forked while another thread is in the middle of I/O can do its own.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

#include "records.h"

enum {
	CHILDREN = 40,
	MOST_RECORDS = 20000
};

static atomic_bool done;

static void *keep_busy(void *unused)
{
	int fd = create_file("busy");
	uint32_t count = 0;

	while (!done) {
		if (count < MOST_RECORDS)
			write_record(fd, count++);
		MUST(read_record(fd, count / 2) == count / 2);
	}
	expect_records("busy", count);
	return unused;
}

int main(int argc, char **argv)
{
	uint32_t children = argc > 1 ? strtoul(argv[1], NULL, 10) : CHILDREN;
	int fd = create_file("family");
	pthread_t thread;

	MUST(pthread_create(&thread, NULL, keep_busy, NULL) == 0);
	for (uint32_t i = 0; i < 2 * children; i += 2) {
		write_record(fd, i);
		pid_t child = fork();

		if (child == 0) {
			MUST(read_record(fd, i) == i);
			write_record(fd, i + 1);
			_exit(0);
		}
		expect_success(child);
	}
	done = true;
	MUST(pthread_join(thread, NULL) == 0);
	expect_records("family", 2 * children);
	return 0;
}

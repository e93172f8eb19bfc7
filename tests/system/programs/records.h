/* Files of numbered records, by which a program can tell a lost, torn or misplaced write. */
#pragma once

#include <fcntl.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "must.h"

enum {
	RECORD_WORDS = 250
};

struct record {
	uint32_t words[RECORD_WORDS];
};

/* All of these are safe in a signal handler. */

static inline int create_file(const char *path)
{
	int fd = open(path, O_RDWR | O_CREAT | O_TRUNC, 0644);

	MUST(fd >= 0);
	return fd;
}

static inline void write_record(int fd, uint32_t number)
{
	struct record record;

	for (int i = 0; i < RECORD_WORDS; i++)
		record.words[i] = number;
	MUST(write(fd, &record, sizeof(record)) == sizeof(record));
}

/* Returns the number in the record at `index`, which must be whole. */
static inline uint32_t read_record(int fd, uint32_t index)
{
	struct record record;

	MUST(pread(fd, &record, sizeof(record), (off_t)(index * sizeof(record))) == sizeof(record));
	for (int i = 1; i < RECORD_WORDS; i++)
		MUST(record.words[i] == record.words[0]);
	return record.words[0];
}

/* The file must hold the records 0 to `count` - 1, in order, and nothing else. */
static inline void expect_records(const char *path, uint32_t count)
{
	int fd = open(path, O_RDONLY);
	struct stat status;

	MUST(fd >= 0 && stat(path, &status) == 0);
	MUST((size_t)status.st_size == count * sizeof(struct record));
	for (uint32_t i = 0; i < count; i++)
		MUST(read_record(fd, i) == i);
	MUST(close(fd) == 0);
}

static inline void expect_success(pid_t child)
{
	int status;

	MUST(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

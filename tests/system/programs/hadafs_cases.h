/* What the tests of libhadafs share. Each program runs the case that its argument names. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "../../../include/hadafs.h"
#include "must.h"

#define FAILS(call, error) (errno = 0, MUST((call) == -1 && errno == (error)))
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define CASE(function)                                                                             \
	{                                                                                          \
#function, function                                                                \
	}

#define PAGE 4096

struct test_case {
	const char *name;
	void (*run)(void);
};

static struct hadafs *fs;
static const char *directory; /* the case's own, by its mount path */

/* A path in the case's directory. A few stay valid at a time. */
static inline const char *at(const char *name)
{
	static __thread char paths[4][8192];
	static __thread unsigned next;
	char *path = paths[next++ % COUNT(paths)];

	snprintf(path, sizeof(paths[0]), "%s/%s", directory, name);
	return path;
}

static inline struct hadafs *connect_as(int flags)
{
	struct hadafs *connection = hadafs_connect(NULL, flags);

	if (!connection)
		failed(__FILE__, __LINE__, hadafs_connect_error());
	return connection;
}

static inline struct hadafs_file *open_on(struct hadafs *connection, const char *name, int flags)
{
	struct hadafs_file *file = hadafs_open(connection, at(name), flags, 0666);

	MUST(file);
	return file;
}

static inline struct hadafs_file *create(const char *name)
{
	return open_on(fs, name, O_RDWR | O_CREAT);
}

static inline off_t size_of(const char *name)
{
	struct stat status;

	MUST(hadafs_stat(fs, at(name), &status) == 0);
	return status.st_size;
}

/* A page is filled with one number. */
static inline ssize_t put_page(struct hadafs_file *file, int index, int number)
{
	int page[PAGE / sizeof(int)];

	for (size_t i = 0; i < COUNT(page); i++)
		page[i] = number;
	return hadafs_pwrite(file, page, PAGE, (off_t)index * PAGE);
}

static inline int get_page(struct hadafs_file *file, int index)
{
	int page[PAGE / sizeof(int)];

	MUST(hadafs_pread(file, page, PAGE, (off_t)index * PAGE) == PAGE);
	MUST(memcmp(page, page + 1, PAGE - sizeof(int)) == 0);
	return page[0];
}

/* Page N gets N + 1. */
static inline void put_pages(struct hadafs_file *file, int first, int end)
{
	for (int i = first; i < end; i++)
		MUST(put_page(file, i, i + 1) == PAGE);
}

static inline void check_pages(struct hadafs_file *file, int first, int end)
{
	for (int i = first; i < end; i++)
		MUST(get_page(file, i) == i + 1);
}

/* The arguments are the case's name, and a directory to make for it. */
static inline int run_case(const struct test_case *cases, size_t count, int argc, char **argv)
{
	MUST(argc == 3);
	while (count && strcmp(cases->name, argv[1]) != 0)
		cases++, count--;
	MUST(count);
	fs = connect_as(0);
	directory = argv[2];
	MUST(hadafs_mkdir(fs, directory, 0777) == 0);
	cases->run();
	MUST(hadafs_disconnect(fs) == 0);
	return 0;
}

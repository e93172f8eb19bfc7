/* The interfaces through which spillway-bench reaches a file system, chosen with -a. */
#pragma once

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>

#include "bench/program/team.h"

/* MPI counts bytes in an int. */
#define LARGEST_TRANSFER (1024 * MIB)

/* The caller sets all but `handle`, which belongs to the API. */
struct file {
	const char *path;
	bool writing;	     /* opened to be written, and created if it is missing */
	bool shared;	     /* every rank opens this same file */
	bool collective;     /* every rank makes each transfer together */
	uint64_t block_size; /* the file is this rank's `segments` blocks, if it is not shared */
	uint64_t segments;
	union {
		int fd;
		MPI_File mpi;
		struct hadafs_file *hadafs;
		struct stream *stream;
		struct hdf5_file *hdf5;
		int ncid;
	} handle;
};

/* Each gives 0 or a negative errno. */
struct name_ops {
	int (*create)(const char *path); /* a new, empty file, left closed */
	int (*stat)(const char *path);
	int (*remove)(const char *path);
	int (*make_directory)(const char *path);
	int (*remove_directory)(const char *path);
};

/*
 * Each call gives 0, or a negative errno and the words for it. A transfer moves all of `length` or
 * fails. On a shared file, every rank calls open, sync and close. Only close may follow sync.
 */
struct api {
	const char *name;
	bool has_collective_transfers;
	bool only_own_files; /* no two ranks can write one file */
	bool only_streams;   /* a file is moved by one rank, from its start, in order */

	int (*start)(struct problem *problem); /* before any other call; may be NULL */
	int (*open)(struct file *file, struct problem *problem);
	int (*write)(struct file *file, const void *data, size_t length, uint64_t offset,
		     struct problem *problem);
	int (*read)(struct file *file, void *data, size_t length, uint64_t offset,
		    struct problem *problem);
	int (*sync)(struct file *file, struct problem *problem);
	int (*close)(struct file *file, struct problem *problem);
	/* Succeeds if there is no such file. */
	int (*discard)(const char *path, struct problem *problem);

	/* NULL for an API that knows nothing of directories. */
	const struct name_ops *names;
};

extern const struct api posix_api;
extern const struct api mpiio_api;
extern const struct api hadafs_api;
extern const struct api hdf5_api;
extern const struct api netcdf_api;
extern const struct api limit_api;

/* Looks `name` up, in either case. The problem lists the names that there are. */
int api_find(const char *name, const struct api **api, struct problem *problem);

/* Every rank calls it, and all get the same answer. */
int api_start(const struct team *team, const struct api *api, struct problem *problem);

/* Says that `verb` failed with `error`, a negative errno, and returns it. */
int api_failed(const char *path, const char *verb, int error, struct problem *problem);

/* For an API whose read met the end of the file at `size`. */
int api_file_too_short(const struct file *file, uint64_t size, struct problem *problem);

/* For an API that finds a file's segments to differ from those it was to read. */
int api_other_shape(const struct file *file, struct problem *problem);

/* For the APIs whose libraries have no such calls. */
int posix_sync_path(const char *path, struct problem *problem);
int posix_discard(const char *path, struct problem *problem);

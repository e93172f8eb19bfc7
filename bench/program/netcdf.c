/*
 * -a NETCDF: a classic (CDF-5) file with one variable, of which each segment is a record. The calls
 * are an ordinary program's, so the plugin comes from "spillway run --plugins".
 */
#include <errno.h>
#include <netcdf.h>

#include "bench/program/api.h"

#define WORD sizeof(double)

/* NetCDF numbers dimensions and variables in the order in which they are defined. */
enum {
	RECORDS,
	WORDS
};
enum {
	VARIABLE
};

static int checked(const struct file *file, const char *verb, int status, struct problem *problem)
{
	if (status == NC_NOERR)
		return 0;
	return problem_set(problem, status > 0 ? -status : -EIO, "%s: cannot %s: %s", file->path,
			   verb, nc_strerror(status));
}

/* Every byte will be written, so filling would only write it twice. */
static int define(const struct file *file, struct problem *problem)
{
	int ncid = file->handle.ncid, dimensions[2], variable;
	int status = nc_set_fill(ncid, NC_NOFILL, NULL);

	status = status ?: nc_def_dim(ncid, "segment", NC_UNLIMITED, &dimensions[RECORDS]);
	status = status ?: nc_def_dim(ncid, "word", file->block_size / WORD, &dimensions[WORDS]);
	status = status ?: nc_def_var(ncid, "data", NC_DOUBLE, 2, dimensions, &variable);
	return checked(file, "write", status ?: nc_enddef(ncid), problem);
}

static int check_shape(const struct file *file, struct problem *problem)
{
	size_t records, words;
	int dimensions;

	if (nc_inq_varndims(file->handle.ncid, VARIABLE, &dimensions) || dimensions != 2 ||
	    nc_inq_dimlen(file->handle.ncid, RECORDS, &records) || records < file->segments ||
	    nc_inq_dimlen(file->handle.ncid, WORDS, &words) || words != file->block_size / WORD)
		return api_other_shape(file, problem);
	return 0;
}

static int netcdf_open(struct file *file, struct problem *problem)
{
	int status = file->writing ? nc_create(file->path, NC_64BIT_DATA, &file->handle.ncid)
				   : nc_open(file->path, NC_NOWRITE, &file->handle.ncid);

	if (status)
		return checked(file, "open", status, problem);

	int error = file->writing ? define(file, problem) : check_shape(file, problem);

	if (error)
		nc_abort(file->handle.ncid);
	return error;
}

struct slab {
	size_t start[2], count[2];
};

static struct slab slab_of(const struct file *file, size_t length, uint64_t offset)
{
	return (struct slab){{offset / file->block_size, offset % file->block_size / WORD},
			     {1, length / WORD}};
}

static int netcdf_write(struct file *file, const void *data, size_t length, uint64_t offset,
			struct problem *problem)
{
	struct slab slab = slab_of(file, length, offset);

	return checked(
		file, "write",
		nc_put_vara_double(file->handle.ncid, VARIABLE, slab.start, slab.count, data),
		problem);
}

static int netcdf_read(struct file *file, void *data, size_t length, uint64_t offset,
		       struct problem *problem)
{
	struct slab slab = slab_of(file, length, offset);

	return checked(
		file, "read",
		nc_get_vara_double(file->handle.ncid, VARIABLE, slab.start, slab.count, data),
		problem);
}

static int netcdf_sync(struct file *file, struct problem *problem)
{
	return checked(file, "sync", nc_sync(file->handle.ncid), problem)
		       ?: posix_sync_path(file->path, problem);
}

static int netcdf_close(struct file *file, struct problem *problem)
{
	return checked(file, "close", nc_close(file->handle.ncid), problem);
}

const struct api netcdf_api = {
	.name = "NETCDF",
	.only_own_files = true,
	.open = netcdf_open,
	.write = netcdf_write,
	.read = netcdf_read,
	.sync = netcdf_sync,
	.close = netcdf_close,
	.discard = posix_discard,
};

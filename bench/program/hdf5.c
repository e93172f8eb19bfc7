/*
 * -a HDF5: as in IOR, each segment is a dataset, and a transfer is a hyperslab of it. The calls are
 * an ordinary program's, so the HADAFS driver comes from "spillway run --plugins".
 */
#include <errno.h>
#include <hdf5.h>
#include <inttypes.h>
#include <string.h>

#include "bench/program/api.h"

#define WORD sizeof(uint64_t)

struct hdf5_file {
	hid_t id;
	hid_t dataset; /* of the last transfer, if there was one */
	uint64_t segment;
	bool is_made[]; /* for each segment */
};

static int hdf5_start(struct problem *problem UNUSED)
{
	H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
	return 0;
}

static herr_t take_cause(unsigned depth, const H5E_error2_t *error, void *cause)
{
	if (depth == 0)
		problem_set(cause, 0, "%s", error->desc);
	return 0;
}

/* It must come before any other call of HDF5's, which would clear the stack. */
static int failed(const struct file *file, const char *verb, struct problem *problem)
{
	struct problem cause = {"HDF5 gives no cause"};

	H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, take_cause, &cause);
	for (char *line_end; (line_end = strchr(cause.text, '\n'));)
		*line_end = ' ';
	return problem_set(problem, -EIO, "%s: cannot %s: %s", file->path, verb, cause.text);
}

static int hdf5_open(struct file *file, struct problem *problem)
{
	struct hdf5_file *own = calloc(1, sizeof(*own) + file->segments * sizeof(bool));

	if (!own)
		return api_failed(file->path, "open", -ENOMEM, problem);
	own->dataset = H5I_INVALID_HID;
	own->id = file->writing ? H5Fcreate(file->path, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT)
				: H5Fopen(file->path, H5F_ACC_RDONLY, H5P_DEFAULT);
	if (own->id < 0) {
		free(own);
		return failed(file, "open", problem);
	}
	file->handle.hdf5 = own;
	return 0;
}

static int leave_dataset(struct file *file, struct problem *problem)
{
	hid_t dataset = file->handle.hdf5->dataset;

	file->handle.hdf5->dataset = H5I_INVALID_HID;
	return dataset >= 0 && H5Dclose(dataset) < 0 ? failed(file, "write", problem) : 0;
}

/* `space` is that of a whole block. */
static int enter_dataset(struct file *file, uint64_t segment, hid_t space, struct problem *problem)
{
	struct hdf5_file *own = file->handle.hdf5;
	char name[32];

	if (own->dataset >= 0 && own->segment == segment)
		return 0;

	int error = leave_dataset(file, problem);

	if (error)
		return error;
	snprintf(name, sizeof(name), "segment-%08" PRIu64, segment);
	own->dataset = file->writing && !own->is_made[segment]
			       ? H5Dcreate2(own->id, name, H5T_NATIVE_UINT64, space, H5P_DEFAULT,
					    H5P_DEFAULT, H5P_DEFAULT)
			       : H5Dopen2(own->id, name, H5P_DEFAULT);
	if (own->dataset < 0)
		return failed(file, "open a dataset", problem);
	own->segment = segment;
	own->is_made[segment] = true;
	if (!file->writing && H5Dget_storage_size(own->dataset) != file->block_size)
		return api_other_shape(file, problem);
	return 0;
}

static int transfer(struct file *file, void *data, size_t length, uint64_t offset,
		    struct problem *problem)
{
	hsize_t whole = file->block_size / WORD, count = length / WORD;
	hsize_t start = offset % file->block_size / WORD;
	hid_t in_file = H5Screate_simple(1, &whole, NULL);
	hid_t in_memory = H5Screate_simple(1, &count, NULL);
	int error = enter_dataset(file, offset / file->block_size, in_file, problem);
	hid_t dataset = file->handle.hdf5->dataset;

	if (!error && H5Sselect_hyperslab(in_file, H5S_SELECT_SET, &start, NULL, &count, NULL) < 0)
		error = failed(file, "select", problem);
	if (!error && file->writing &&
	    H5Dwrite(dataset, H5T_NATIVE_UINT64, in_memory, in_file, H5P_DEFAULT, data) < 0)
		error = failed(file, "write", problem);
	if (!error && !file->writing &&
	    H5Dread(dataset, H5T_NATIVE_UINT64, in_memory, in_file, H5P_DEFAULT, data) < 0)
		error = failed(file, "read", problem);
	H5Sclose(in_memory);
	H5Sclose(in_file);
	return error;
}

static int hdf5_write(struct file *file, const void *data, size_t length, uint64_t offset,
		      struct problem *problem)
{
	return transfer(file, (void *)data, length, offset, problem);
}

static int hdf5_sync(struct file *file, struct problem *problem)
{
	if (H5Fflush(file->handle.hdf5->id, H5F_SCOPE_LOCAL) < 0)
		return failed(file, "sync", problem);
	return posix_sync_path(file->path, problem);
}

static int hdf5_close(struct file *file, struct problem *problem)
{
	int error = leave_dataset(file, problem);

	if (H5Fclose(file->handle.hdf5->id) < 0 && !error)
		error = failed(file, "close", problem);
	free(file->handle.hdf5);
	return error;
}

const struct api hdf5_api = {
	.name = "HDF5",
	.only_own_files = true,
	.start = hdf5_start,
	.open = hdf5_open,
	.write = hdf5_write,
	.read = transfer,
	.sync = hdf5_sync,
	.close = hdf5_close,
	.discard = posix_discard,
};

/* -a MPIIO: blocking transfers at explicit offsets, independent or collective. */
#include <errno.h>
#include <inttypes.h>

#include "bench/program/api.h"

static int outcome(int code, const char *path, const char *verb, struct problem *problem)
{
	char cause[MPI_MAX_ERROR_STRING];
	int length;

	if (code == MPI_SUCCESS)
		return 0;
	MPI_Error_string(code, cause, &length);
	return problem_set(problem, -EIO, "%s: cannot %s: %s", path, verb, cause);
}

static size_t bytes_moved(const MPI_Status *status)
{
	int count;

	MPI_Get_count(status, MPI_BYTE, &count);
	return max(count, 0);
}

static int mpiio_open(struct file *file, struct problem *problem)
{
	MPI_Comm openers = file->shared ? MPI_COMM_WORLD : MPI_COMM_SELF;
	int mode = file->writing ? MPI_MODE_RDWR | MPI_MODE_CREATE : MPI_MODE_RDONLY;
	int code = MPI_File_open(openers, file->path, mode, MPI_INFO_NULL, &file->handle.mpi);

	return outcome(code, file->path, "open", problem);
}

static int mpiio_write(struct file *file, const void *data, size_t length, uint64_t offset,
		       struct problem *problem)
{
	__auto_type write_at = file->collective ? MPI_File_write_at_all : MPI_File_write_at;
	MPI_Status status;
	int code = write_at(file->handle.mpi, offset, data, length, MPI_BYTE, &status);

	/* Open MPI reports a full disk as a success that moved too little. */
	if (code == MPI_SUCCESS && bytes_moved(&status) < length)
		return problem_set(problem, -EIO,
				   "%s: writing stopped at byte %" PRIu64 "; check the free space",
				   file->path, offset + bytes_moved(&status));
	return outcome(code, file->path, "write", problem);
}

static int mpiio_read(struct file *file, void *data, size_t length, uint64_t offset,
		      struct problem *problem)
{
	__auto_type read_at = file->collective ? MPI_File_read_at_all : MPI_File_read_at;
	MPI_Status status;
	int code = read_at(file->handle.mpi, offset, data, length, MPI_BYTE, &status);

	if (code == MPI_SUCCESS && bytes_moved(&status) < length)
		return api_file_too_short(file, offset + bytes_moved(&status), problem);
	return outcome(code, file->path, "read", problem);
}

static int mpiio_sync(struct file *file, struct problem *problem)
{
	return outcome(MPI_File_sync(file->handle.mpi), file->path, "sync", problem);
}

static int mpiio_close(struct file *file, struct problem *problem)
{
	return outcome(MPI_File_close(&file->handle.mpi), file->path, "close", problem);
}

static int mpiio_discard(const char *path, struct problem *problem)
{
	int code = MPI_File_delete(path, MPI_INFO_NULL);
	int class;

	MPI_Error_class(code, &class);
	return class == MPI_ERR_NO_SUCH_FILE ? 0 : outcome(code, path, "remove", problem);
}

const struct api mpiio_api = {
	.name = "MPIIO",
	.has_collective_transfers = true,
	.open = mpiio_open,
	.write = mpiio_write,
	.read = mpiio_read,
	.sync = mpiio_sync,
	.close = mpiio_close,
	.discard = mpiio_discard,
};

/* -a HADAFS: libhadafs, with one connection for each process, and nothing mounted. */
#include <errno.h>
#include <hadafs.h>

#include "bench/program/api.h"

static struct hadafs *connection;

static int native_start(struct problem *problem)
{
	connection = hadafs_connect(NULL, 0);
	return connection ? 0 : problem_set(problem, -errno, "%s", hadafs_connect_error());
}

static int failed(const char *path, const char *verb, struct problem *problem)
{
	if (errno == EXDEV)
		return problem_set(problem, -EXDEV,
				   "%s: not in HADAFS; give a path under [hadafs] mount", path);
	return api_failed(path, verb, -errno, problem);
}

static int native_open(struct file *file, struct problem *problem)
{
	file->handle.hadafs = hadafs_open(connection, file->path,
					  file->writing ? O_RDWR | O_CREAT : O_RDONLY, 0664);
	return file->handle.hadafs ? 0 : failed(file->path, "open", problem);
}

static int native_write(struct file *file, const void *data, size_t length, uint64_t offset,
			struct problem *problem)
{
	for (size_t done = 0; done < length;) {
		ssize_t moved = hadafs_pwrite(file->handle.hadafs, (const char *)data + done,
					      length - done, (off_t)(offset + done));

		if (moved < 0)
			return failed(file->path, "write", problem);
		done += moved;
	}
	return 0;
}

static int native_read(struct file *file, void *data, size_t length, uint64_t offset,
		       struct problem *problem)
{
	for (size_t done = 0; done < length;) {
		ssize_t moved = hadafs_pread(file->handle.hadafs, (char *)data + done,
					     length - done, (off_t)(offset + done));

		if (moved < 0)
			return failed(file->path, "read", problem);
		if (moved == 0)
			return api_file_too_short(file, offset + done, problem);
		done += moved;
	}
	return 0;
}

static int native_sync(struct file *file, struct problem *problem)
{
	return hadafs_fsync(file->handle.hadafs) ? failed(file->path, "sync", problem) : 0;
}

static int native_close(struct file *file, struct problem *problem)
{
	return hadafs_close(file->handle.hadafs) ? failed(file->path, "close", problem) : 0;
}

static int native_discard(const char *path, struct problem *problem)
{
	return hadafs_unlink(connection, path) && errno != ENOENT ? failed(path, "remove", problem)
								  : 0;
}

static int native_create(const char *path)
{
	struct hadafs_file *file = hadafs_open(connection, path, O_RDWR | O_CREAT, 0664);

	return !file || hadafs_close(file) ? -errno : 0;
}

static int native_stat(const char *path)
{
	struct stat attributes;

	return hadafs_stat(connection, path, &attributes) ? -errno : 0;
}

static int native_remove(const char *path)
{
	return hadafs_unlink(connection, path) ? -errno : 0;
}

static int native_make_directory(const char *path)
{
	return hadafs_mkdir(connection, path, 0775) ? -errno : 0;
}

static int native_remove_directory(const char *path)
{
	return hadafs_rmdir(connection, path) ? -errno : 0;
}

static const struct name_ops native_names = {
	.create = native_create,
	.stat = native_stat,
	.remove = native_remove,
	.make_directory = native_make_directory,
	.remove_directory = native_remove_directory,
};

const struct api hadafs_api = {
	.name = "HADAFS",
	.start = native_start,
	.open = native_open,
	.write = native_write,
	.read = native_read,
	.sync = native_sync,
	.close = native_close,
	.discard = native_discard,
	.names = &native_names,
};

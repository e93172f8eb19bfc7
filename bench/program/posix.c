/* -a POSIX: the calls that IOR and mdtest make, with the same open flags. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "bench/program/api.h"

static int posix_open(struct file *file, struct problem *problem)
{
	file->handle.fd = open(file->path, file->writing ? O_RDWR | O_CREAT : O_RDONLY, 0664);
	return file->handle.fd < 0 ? api_failed(file->path, "open", -errno, problem) : 0;
}

static int posix_write(struct file *file, const void *data, size_t length, uint64_t offset,
		       struct problem *problem)
{
	if (lseek(file->handle.fd, (off_t)offset, SEEK_SET) < 0)
		return api_failed(file->path, "seek", -errno, problem);
	for (size_t done = 0; done < length;) {
		ssize_t moved = write(file->handle.fd, (const char *)data + done, length - done);

		if (moved < 0)
			return api_failed(file->path, "write", -errno, problem);
		done += moved;
	}
	return 0;
}

static int posix_read(struct file *file, void *data, size_t length, uint64_t offset,
		      struct problem *problem)
{
	if (lseek(file->handle.fd, (off_t)offset, SEEK_SET) < 0)
		return api_failed(file->path, "seek", -errno, problem);
	for (size_t done = 0; done < length;) {
		ssize_t moved = read(file->handle.fd, (char *)data + done, length - done);

		if (moved < 0)
			return api_failed(file->path, "read", -errno, problem);
		if (moved == 0)
			return api_file_too_short(file, offset + done, problem);
		done += moved;
	}
	return 0;
}

static int posix_sync(struct file *file, struct problem *problem)
{
	return fsync(file->handle.fd) ? api_failed(file->path, "sync", -errno, problem) : 0;
}

static int posix_close(struct file *file, struct problem *problem)
{
	return close(file->handle.fd) ? api_failed(file->path, "close", -errno, problem) : 0;
}

int posix_sync_path(const char *path, struct problem *problem)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY);

	return fd < 0 || fsync(fd) ? api_failed(path, "sync", -errno, problem) : 0;
}

int posix_discard(const char *path, struct problem *problem)
{
	return unlink(path) && errno != ENOENT ? api_failed(path, "remove", -errno, problem) : 0;
}

static int posix_create(const char *path)
{
	int fd = open(path, O_RDWR | O_CREAT, 0664);

	return fd < 0 || close(fd) ? -errno : 0;
}

static int posix_stat(const char *path)
{
	struct stat attributes;

	return stat(path, &attributes) ? -errno : 0;
}

static int posix_remove(const char *path)
{
	return unlink(path) ? -errno : 0;
}

static int posix_make_directory(const char *path)
{
	return mkdir(path, 0775) ? -errno : 0;
}

static int posix_remove_directory(const char *path)
{
	return rmdir(path) ? -errno : 0;
}

static const struct name_ops posix_names = {
	.create = posix_create,
	.stat = posix_stat,
	.remove = posix_remove,
	.make_directory = posix_make_directory,
	.remove_directory = posix_remove_directory,
};

const struct api posix_api = {
	.name = "POSIX",
	.open = posix_open,
	.write = posix_write,
	.read = posix_read,
	.sync = posix_sync,
	.close = posix_close,
	.discard = posix_discard,
	.names = &posix_names,
};

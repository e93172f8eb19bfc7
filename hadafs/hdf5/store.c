#include "hadafs/hdf5/store.h"

#include <errno.h>
#include <hadafs.h>
#include <stdatomic.h>
#include <string.h>

#include "core/credential.h"
#include "hadafs/plugin/route.h"

/* The byte whose lock is the mark. */
#define MARK ((struct flock){.l_type = F_WRLCK, .l_start = INT64_MAX - 1, .l_len = 1})

static int checked(int result)
{
	return result ? -errno : 0;
}

static int explain(int error, struct problem *problem)
{
	return error ? problem_set(problem, error, "%s", strerror(-error)) : 0;
}

/* The process has one connection, made at the first path on HADAFS. */
static int connect_once(struct hadafs **fs, struct problem *problem)
{
	static struct hadafs *_Atomic shared;

	*fs = shared;
	if (*fs)
		return 0;

	struct hadafs *made = hadafs_connect(NULL, 0);

	/* Programs take ENOENT to mean that the file is missing, and go on to make a new one. */
	if (!made)
		return problem_set(problem, errno == ENOENT ? -EIO : -errno, "%s",
				   hadafs_connect_error());
	if (atomic_compare_exchange_strong(&shared, fs, made))
		*fs = made;
	else
		hadafs_disconnect(made);
	return 0;
}

int store_describe(struct store *store)
{
	return checked(store->remote ? hadafs_fstat(store->remote, &store->status)
				     : fstat(store->fd, &store->status));
}

/* Gives -EXDEV for a path that never enters HADAFS, or leaves it again. */
static int open_remote(struct store *store, const char *name, int flags, struct problem *problem)
{
	struct path path;
	struct hadafs *fs;
	int error = route_to_hadafs(name, &path) ? connect_once(&fs, problem) : -EXDEV;

	if (error)
		return error;
	if (flags & O_CREAT)
		hadafs_umask(fs, umask_of_self());
	store->remote = hadafs_open(fs, path.text, flags, DEFFILEMODE);
	if (!store->remote || store_describe(store))
		return explain(-errno, problem);
	store->path = strdup(path.text);
	return explain(store->path ? 0 : -ENOMEM, problem);
}

static int open_local(struct store *store, const char *name, int flags, struct problem *problem)
{
	store->fd = open(name, flags & ~O_DIRECT, DEFFILEMODE);
	if (store->fd < 0 || store_describe(store))
		return explain(-errno, problem);
	store->path = strdup(name);
	return explain(store->path ? 0 : -ENOMEM, problem);
}

int store_open(struct store *store, const char *name, int flags, struct problem *problem)
{
	*store = (struct store){.fd = -1};

	int error = open_remote(store, name, flags, problem);

	if (error == -EXDEV)
		error = open_local(store, name, flags, problem);
	if (error)
		store_close(store);
	return error;
}

int store_close(struct store *store)
{
	int error = store->remote ? checked(hadafs_close(store->remote)) : 0;

	if (store->fd >= 0 && close(store->fd) && !error)
		error = -errno;
	free(store->path);
	return error;
}

int store_remove(const char *name, struct problem *problem)
{
	struct path path;
	struct hadafs *fs;
	int error = route_to_hadafs(name, &path) ? connect_once(&fs, problem) : -EXDEV;

	if (!error)
		error = explain(checked(hadafs_unlink(fs, path.text)), problem);
	return error == -EXDEV ? explain(checked(unlink(name)), problem) : error;
}

/* libhadafs gives EINTR only to end a wait for a server that is away. */
static bool was_in_vain(const struct store *store, ssize_t moved)
{
	return moved < 0 && errno == EINTR && !store->remote;
}

ssize_t store_read(struct store *store, void *buffer, size_t length, uint64_t offset)
{
	size_t done = 0;

	while (done < length) {
		char *rest = (char *)buffer + done;
		ssize_t got = store->remote ? hadafs_pread(store->remote, rest, length - done,
							   offset + done)
					    : pread(store->fd, rest, length - done, offset + done);

		if (was_in_vain(store, got))
			continue;
		if (got < 0)
			return -errno;
		if (got == 0)
			break;
		done += got;
	}
	return (ssize_t)done;
}

int store_write(struct store *store, const void *data, size_t length, uint64_t offset)
{
	for (size_t done = 0; done < length;) {
		const char *rest = (const char *)data + done;
		ssize_t put = store->remote ? hadafs_pwrite(store->remote, rest, length - done,
							    offset + done)
					    : pwrite(store->fd, rest, length - done, offset + done);

		if (was_in_vain(store, put))
			continue;
		if (put <= 0)
			return put ? -errno : -EIO;
		done += put;
	}
	return 0;
}

int store_resize(struct store *store, uint64_t size)
{
	return checked(store->remote ? hadafs_ftruncate(store->remote, size)
				     : ftruncate(store->fd, size));
}

int store_flush(struct store *store, bool durably)
{
	if (!store->remote)
		return 0;
	return checked(durably ? hadafs_fsync(store->remote) : hadafs_flush(store->remote));
}

int store_lock(struct store *store, int operation)
{
	if (store->remote)
		return checked(hadafs_flock(store->remote, operation | LOCK_NB));

	/* As HDF5 does by default, it gets by on a file system that has no locks. */
	return flock(store->fd, operation | LOCK_NB) && errno != ENOSYS ? -errno : 0;
}

int store_mark_in_use(struct store *store)
{
	return store->remote ? checked(hadafs_lock(store->remote, F_SETLK, &MARK)) : 0;
}

int store_empty(struct store *store)
{
	struct flock mark = MARK;

	if (store->remote && hadafs_lock(store->remote, F_GETLK, &mark))
		return -errno;
	return store->remote && mark.l_type != F_UNLCK ? -EAGAIN : store_resize(store, 0);
}

int store_descriptor(struct store *store)
{
	if (store->fd < 0)
		store->fd = open(store->path, O_RDONLY | O_CLOEXEC);
	return store->fd < 0 ? -errno : 0;
}

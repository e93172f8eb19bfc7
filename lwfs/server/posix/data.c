/* Opening files, and operations on the open ones. */
#include "lwfs/server/posix/internal.h"

/* One request copies no more, so that it can't hold a thread for minutes. */
#define COPY_MAX (64 * MIB)

/* What fits the usual FUSE request of 32 pages, wherever the buffer starts. */
#define ONE_FUSE_REQUEST (124 * KIB)

/*
 * The page cache of a FUSE export knows nothing of other servers: splice reads stale pages from it,
 * and it cuts an append at a page boundary. Set after the open, O_DIRECT asks for no alignment.
 */
static int shun_page_cache(int fd, int flags)
{
	return outcome(fcntl(fd, F_SETFL, flags | O_DIRECT));
}

/* Takes over `fd`, and the reference in `*file`. */
static int finish_open(struct task *task, int fd, struct file **file)
{
	struct posix_open *open = malloc(sizeof(*open));

	if (!open) {
		close(fd);
		return -ENOMEM;
	}
	*open = (struct posix_open){
		.file = *file,
		.fd = fd,
		.twin = -1,
		.flags = open_flags_to_posix(task->request->flags),
		.seeking = PTHREAD_MUTEX_INITIALIZER,
	};
	if (task->files->is_fuse)
		shun_page_cache(fd, open->flags);
	*file = NULL;
	task->call->open = open;
	task->reply->flags = task->files->is_local ? 0 : OPENED_NEEDS_FLUSH;
	return 0;
}

/* A file created 0444 must be writable again after a restart. Its owner could do just this. */
static int open_despite_mode(const char *path, int flags)
{
	struct stat status;

	if (stat(path, &status) < 0 || status.st_uid != geteuid() ||
	    chmod(path, (status.st_mode & 07777) | S_IRUSR | S_IWUSR) < 0)
		return -EACCES;

	int fd = open(path, flags);
	int error = -errno;

	chmod(path, status.st_mode & 07777);
	return fd < 0 ? error : fd;
}

static int open_known(struct task *task, const struct file *file)
{
	int flags = (open_flags_to_posix(task->request->flags) & ~O_EXCL) | O_CLOEXEC;

	/* Devices and FIFOs are the client's own. */
	if (file->type != S_IFREG && file->type != S_IFDIR)
		return -ENXIO;

	int fd = files_reopen(task->files, file->fd, flags);

	if (fd < 0 && errno == EACCES && (task->request->flags & OPEN_AGAIN) && !task->is_read_only)
		return open_despite_mode(fd_path(file->fd).text, flags);
	if (fd < 0)
		return errno == ENOENT ? -ESTALE : -errno;
	return fd;
}

int posix_open(struct task *task)
{
	AUTO_PUT struct file *file = files_hold(task->files, task->file->id);
	AUTO_CLOSE int fd = open_known(task, task->file);
	int error = fd < 0 ? fd : file_describe(task->file, fd, &task->reply->attr);

	return error ? error : finish_open(task, take_fd(&fd), &file);
}

/* The file exists by now, so the request as a whole can't be tried again for want of this. */
static int open_handle(struct files *files, int fd)
{
	int handle = files_reopen(files, fd, O_PATH);

	if (handle < 0 && errno == EMFILE) {
		files_purge(files, SHELF_DIRECTORIES);
		handle = files_reopen(files, fd, O_PATH);
	}
	if (handle < 0)
		return errno == EMFILE ? -ENFILE : -errno;
	return handle;
}

static int create_new(struct task *task, const struct place *place, struct file **file)
{
	int flags = open_flags_to_posix(task->request->flags) & ~O_DIRECTORY;
	AUTO_CLOSE int fd =
		openat(place->directory, place->name, flags | O_CREAT | O_EXCL | O_CLOEXEC,
		       task->request->attr.mode & 07777);
	int error = fd < 0 ? -errno : files_describe(task->files, fd, "", &task->reply->attr);

	if (error)
		return error;

	int handle = open_handle(task->files, fd);

	error = handle < 0 ? handle : files_remember(task->files, handle, &task->reply->attr, file);
	return error ? error : take_fd(&fd);
}

/* Someone else made it after the client looked. If it is no plain file, the client looks again. */
static int open_existing(struct task *task, const struct place *place, struct file **file)
{
	int error = look_up(task->files, place->directory, place->name, &task->reply->attr, file);

	if (error)
		return error == -ENOENT ? -EAGAIN : error;
	if ((*file)->type != S_IFREG)
		return -ESTALE;

	AUTO_CLOSE int fd = open_known(task, *file);

	error = fd < 0 ? fd : file_describe(*file, fd, &task->reply->attr);
	return error ? error : take_fd(&fd);
}

int posix_create(struct task *task)
{
	AUTO_PUT struct file *file = NULL;
	AUTO_PLACE(place);
	int fd = place_find(task->file, task->request->name, &place);

	if (fd < 0)
		return fd;
	use_umask(task->request->umask);
	for (int tries = 0; tries < 100; tries++) {
		fd = create_new(task, &place, &file);
		if (fd == -EEXIST && !(task->request->flags & OPEN_EXCLUSIVE))
			fd = open_existing(task, &place, &file);
		if (fd != -EAGAIN || file)
			break;
	}
	if (fd < 0)
		return fd;
	report_directory(task, &place);
	return finish_open(task, fd, &file);
}

void posix_close(struct posix_open *open)
{
	posix_drop_locks(open);
	close(open->fd);
	close_at_exit(&open->twin);
	file_put(open->file);
	free(open);
}

int posix_read(struct task *task)
{
	return payload_read(task->call->payload, task->open->fd, task->request->offset,
			    task->request->length);
}

static int open_twin(int fd, int flags)
{
	struct fd_path path = fd_path(fd);

	flags = (flags & ~(O_TRUNC | O_EXCL)) | O_CLOEXEC;

	int twin = open(path.text, flags);

	if (twin < 0)
		twin = errno == EACCES ? open_despite_mode(path.text, flags) : -errno;
	if (twin >= 0)
		shun_page_cache(twin, flags);
	return twin;
}

/*
 * Returns the descriptor to write to. A program may change O_APPEND, and a mapping writes in place;
 * a FUSE daemon goes by the flags of the open. The caller holds `seeking`.
 */
static int writer_of(struct posix_open *open, bool appending)
{
	int flags = appending ? open->flags | O_APPEND : open->flags & ~O_APPEND;

	if (flags == open->flags)
		return open->fd;
	if (open->file->files->is_fuse) {
		if (open->twin < 0)
			open->twin = open_twin(open->fd, flags);
		return open->twin;
	}
	if (fcntl(open->fd, F_SETFL, flags) < 0)
		return -errno;
	open->flags = flags;
	return open->fd;
}

int posix_write(struct task *task)
{
	struct payload *payload = task->call->payload;
	size_t done = task->request->data_length - payload->length; /* by an earlier attempt */

	LOCKED(&task->open->seeking);
	int fd = writer_of(task->open, false);

	return fd < 0 ? fd : payload_write(payload, fd, task->request->offset + done);
}

int posix_append(struct task *task)
{
	LOCKED(&task->open->seeking);
	int fd = writer_of(task->open, true);
	int flags = task->open->flags | O_APPEND;

	if (fd < 0)
		return fd;

	/* The parts of a direct write are sent all at once, and could be appended in any order. */
	bool has_parts = task->files->is_fuse && task->request->data_length > ONE_FUSE_REQUEST;

	if (has_parts)
		fcntl(fd, F_SETFL, flags);

	ssize_t written = write(fd, task->request->data, task->request->data_length);
	int error = outcome(written);

	if (has_parts)
		shun_page_cache(fd, flags);
	if (error)
		return error;
	task->reply->count = (uint64_t)written;
	task->reply->offset = (uint64_t)lseek(fd, 0, SEEK_CUR);
	return 0;
}

/* A remote file system sends what it held back, and reports late errors, at any close. */
static int flush(int fd)
{
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

	return outcome(copy < 0 ? copy : close(copy));
}

int posix_flush(struct task *task)
{
	LOCKED(&task->open->seeking);
	int error = flush(task->open->fd);

	return error || task->open->twin < 0 ? error : flush(task->open->twin);
}

int posix_fsync(struct task *task)
{
	int fd = task->open->fd;

	return outcome(task->request->flags & FSYNC_DATA_ONLY ? fdatasync(fd) : fsync(fd));
}

int posix_fstat(struct task *task)
{
	return file_describe(task->file, task->open->fd, &task->reply->attr);
}

int posix_truncate(struct task *task)
{
	if (ftruncate(task->open->fd, (off_t)task->request->length) < 0)
		return -errno;
	return posix_fstat(task);
}

int posix_allocate(struct task *task)
{
	const struct request *request = task->request;

	return outcome(fallocate(task->open->fd, (int)request->flags, (off_t)request->offset,
				 (off_t)request->length));
}

int posix_seek(struct task *task)
{
	LOCKED(&task->open->seeking);
	off_t found = lseek(task->open->fd, (off_t)task->request->offset,
			    task->request->flags & SEEK_FOR_HOLE ? SEEK_HOLE : SEEK_DATA);

	task->reply->offset = (uint64_t)found;
	return outcome(found);
}

/* For file systems that refuse copy_file_range, and for two different ones in the export. */
static ssize_t copy_by_hand(struct task *task, int to)
{
	const struct request *request = task->request;
	struct payload *payload = task->call->payload;
	int error = payload_read(payload, task->open->fd, request->offset,
				 min(request->length, PAYLOAD_MAX));
	size_t length = payload->length;

	if (!error)
		error = payload_write(payload, to, request->other_offset);
	return length > payload->length ? (ssize_t)(length - payload->length) : error;
}

int posix_copy(struct task *task)
{
	struct posix_open *destination = task->call->other_open;
	loff_t from = (loff_t)task->request->offset;
	loff_t to = (loff_t)task->request->other_offset;

	LOCKED(&destination->seeking);
	int fd = writer_of(destination, false);

	if (fd < 0)
		return fd;

	ssize_t copied = copy_file_range(task->open->fd, &from, fd, &to,
					 min(task->request->length, COPY_MAX), 0);

	if (copied < 0)
		copied = errno == EXDEV || errno == EOPNOTSUPP || errno == ENOSYS
				 ? copy_by_hand(task, fd)
				 : -errno;
	if (copied < 0)
		return (int)copied;
	task->reply->count = (uint64_t)copied;
	return 0;
}

/* Operations on what a file has besides its content. */
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "lwfs/server/posix/internal.h"

int posix_getattr(struct task *task)
{
	return file_describe(task->file, task->file->fd, &task->reply->attr);
}

static struct timespec time_to_set(uint32_t flags, uint32_t given, uint32_t now,
				   struct timespec time)
{
	if (flags & now)
		return (struct timespec){.tv_nsec = UTIME_NOW};
	return flags & given ? time : (struct timespec){.tv_nsec = UTIME_OMIT};
}

/* The owner goes first, since that clears set-id bits, and the times last. */
int posix_setattr(struct task *task)
{
	const struct attr *attr = &task->request->attr;
	uint32_t flags = task->request->flags;
	int descriptors = task->files->descriptors;
	struct fd_path name = fd_name(task->file->fd);
	const struct timespec times[] = {
		time_to_set(flags, SET_ATIME, SET_ATIME_NOW, attr->atime),
		time_to_set(flags, SET_MTIME, SET_MTIME_NOW, attr->mtime),
	};

	/* With no flags this is chown(-1, -1), or a kernel's notice of a write to a set-id file. */
	if ((!flags || (flags & (SET_UID | SET_GID))) &&
	    fchownat(task->file->fd, "", flags & SET_UID ? attr->uid : (uid_t)-1,
		     flags & SET_GID ? attr->gid : (gid_t)-1, AT_EMPTY_PATH) < 0 &&
	    flags)
		return -errno;
	if ((flags & SET_MODE) && task->file->type == S_IFLNK)
		return -EOPNOTSUPP;
	if ((flags & SET_MODE) && fchmodat(descriptors, name.text, attr->mode & 07777, 0) < 0)
		return -errno;
	if ((flags & SET_SIZE) && truncate(fd_path(task->file->fd).text, (off_t)attr->size) < 0)
		return -errno;
	if ((flags & (SET_ATIME | SET_MTIME | SET_ATIME_NOW | SET_MTIME_NOW)) &&
	    utimensat(descriptors, name.text, times, 0) < 0)
		return -errno;
	return posix_getattr(task);
}

int posix_readlink(struct task *task)
{
	struct payload *payload = task->call->payload;
	ssize_t length = readlinkat(task->file->fd, "", payload->memory, task->request->length);

	if (length < 0)
		return task->file->type == S_IFLNK ? -errno : -EINVAL;
	payload_filled(payload, (size_t)length);
	return 0;
}

int posix_statfs(struct task *task)
{
	struct statvfs status;

	files_purge(task->files, SHELF_DELETED);
	if (fstatvfs(task->file->fd, &status) < 0)
		return -errno;
	task->reply->stats = (struct fs_stats){
		.block_size = status.f_frsize,
		.blocks = status.f_blocks,
		.blocks_free = status.f_bfree,
		.blocks_available = status.f_bavail,
		.files = status.f_files,
		.files_free = status.f_ffree,
		.name_max = status.f_namemax,
	};
	return 0;
}

/* One attribute's value, or with no name the list of them. Length 0 asks only for the size. */
int posix_read_xattr(struct task *task)
{
	const struct request *request = task->request;
	struct payload *payload = task->call->payload;
	struct fd_path path = fd_path(task->file->fd);
	ssize_t size =
		request->name ? getxattr(path.text, request->name, payload->memory, request->length)
			      : listxattr(path.text, payload->memory, request->length);

	if (size < 0)
		return -errno;
	task->reply->count = (uint64_t)size;
	payload_filled(payload, request->length ? (size_t)size : 0);
	return 0;
}

int posix_setxattr(struct task *task)
{
	const struct request *request = task->request;

	return outcome(setxattr(fd_path(task->file->fd).text, request->name, request->data,
				request->data_length, (int)request->flags));
}

int posix_removexattr(struct task *task)
{
	return outcome(removexattr(fd_path(task->file->fd).text, task->request->name));
}

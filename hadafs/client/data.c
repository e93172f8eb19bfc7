/* The calls on an open file's content. */
#include <linux/falloc.h>

#include "hadafs/client/file.h"
#include "lwfs/client/stat.h"

#define FALLOCATE_MODES (FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE)

static int check_transfer(const struct hadafs_file *file, uint32_t right, size_t length,
			  int64_t offset)
{
	if (!(file->flags & right))
		return -EBADF;
	if (file->is_directory)
		return -EISDIR;
	return offset < 0 || length > (uint64_t)(INT64_MAX - offset) ? -EINVAL : 0;
}

/* Follows whatever may have changed the content, and passes its result on. */
static ssize_t changed(struct hadafs_file *file, ssize_t result)
{
	file->is_dirty = true;
	lanes_note_change(file);
	if (file->fs->strict)
		file_publish(file);
	return result;
}

/* Follows a read or a write, and passes its result on. */
static ssize_t counted(struct hadafs_file *file, enum direction direction, uint64_t offset,
		       ssize_t moved)
{
	if (moved > 0 && file->fs->bridge.settings.node[0] &&
	    usage_count(&file->usage, direction, offset, (size_t)moved))
		file_post_usage(file);
	return moved;
}

/* Gives -EAGAIN if the bytes must go through the bridge, which also knows what an error means. */
static ssize_t move_by_loan(struct hadafs_file *file, void *bytes, size_t length, int64_t offset,
			    bool writes)
{
	struct bridge *bridge = &file->fs->bridge;
	struct bridge_waiter wait = bridge_waiter(bridge, false);
	struct loan_use use = {&file->loan, &bridge->client, file->token, writes, -1, 0};

	if (!bridge->may_borrow || !use.token || file->lost_lock)
		return -EAGAIN;
	pthread_mutex_lock(&file->borrowing);

	bool is_lent = loan_is_worthwhile(use.loan, use.token, length);

	if (is_lent) {
		lanes_settle(&file->fs->lanes, file);
		is_lent = !file->late_error && loan_enter(&use, length, &wait.waiter);
	}
	pthread_mutex_unlock(&file->borrowing);
	if (!is_lent)
		return -EAGAIN;

	ssize_t moved = loan_transfer(&use, bytes, length, (uint64_t)offset);

	return loan_leave(&use, &wait.waiter) && moved >= 0 ? moved : -EAGAIN;
}

static ssize_t read_at(struct hadafs_file *file, void *buffer, size_t length, int64_t offset)
{
	int error = check_transfer(file, OPEN_READ, length, offset);

	if (error || !length)
		return error;

	ssize_t got = move_by_loan(file, buffer, length, offset, false);

	return counted(file, READING, offset,
		       got == -EAGAIN ? lanes_read(file, buffer, length, offset) : got);
}

static ssize_t write_at(struct hadafs_file *file, const void *data, size_t length, int64_t offset)
{
	int error = check_transfer(file, OPEN_WRITE, length, offset);

	if (error || !length)
		return error;

	ssize_t put = move_by_loan(file, (void *)data, length, offset, true);

	if (put == -EAGAIN)
		put = lanes_write(file, data, length, offset);
	return counted(file, WRITING, offset, changed(file, put));
}

/* The caller holds `position`. */
static ssize_t append(struct hadafs_file *file, const char *data, size_t length)
{
	int error = check_transfer(file, OPEN_WRITE, length, 0) ?: file_take_late_error(file);
	size_t done = 0;

	while (!error && done < length) {
		struct reply reply = {0};
		struct request request = {
			.op = OP_APPEND,
			.data = data + done,
			.data_length = (uint32_t)min(length - done, IO_MAX),
		};

		error = changed(file, file_ask(file, &request, &reply));
		if (error)
			break;
		done += reply.count;
		file->offset = reply.offset;
		if (reply.count < request.data_length)
			break;
	}
	return done ? (ssize_t)done : error;
}

static ssize_t advance(struct hadafs_file *file, ssize_t moved)
{
	file->offset += max(moved, 0);
	return moved;
}

ssize_t hadafs_read(struct hadafs_file *file, void *buffer, size_t length)
{
	LOCKED(&file->position);
	return outcome(advance(file, read_at(file, buffer, length, file->offset)));
}

ssize_t hadafs_write(struct hadafs_file *file, const void *data, size_t length)
{
	LOCKED(&file->position);
	if (file->flags & OPEN_APPEND)
		return outcome(counted(file, WRITING, USAGE_IN_ORDER, append(file, data, length)));
	return outcome(advance(file, write_at(file, data, length, file->offset)));
}

ssize_t hadafs_pread(struct hadafs_file *file, void *buffer, size_t length, off_t offset)
{
	return outcome(read_at(file, buffer, length, offset));
}

ssize_t hadafs_pwrite(struct hadafs_file *file, const void *data, size_t length, off_t offset)
{
	return outcome(write_at(file, data, length, offset));
}

int64_t file_locate(struct hadafs_file *file, int64_t offset, int whence)
{
	struct reply reply = {0};
	int64_t found;
	int error = 0;

	if (whence == SEEK_END)
		error = file_ask(file, &(struct request){.op = OP_FSTAT}, &reply);
	else if (whence != SEEK_SET && whence != SEEK_CUR)
		error = -EINVAL;
	if (error)
		return error;
	if (__builtin_add_overflow(whence == SEEK_CUR ? file->offset : reply.attr.size, offset,
				   &found))
		return -EOVERFLOW;
	return found < 0 ? -EINVAL : found;
}

static int64_t find_data_or_hole(struct hadafs_file *file, int64_t offset, int whence)
{
	struct reply reply = {0};
	struct request request = {
		.op = OP_SEEK,
		.flags = whence == SEEK_HOLE ? SEEK_FOR_HOLE : 0,
		.offset = offset,
	};

	return offset < 0 ? -ENXIO : file_ask(file, &request, &reply) ?: (int64_t)reply.offset;
}

off_t hadafs_lseek(struct hadafs_file *file, off_t offset, int whence)
{
	LOCKED(&file->position);
	int64_t found = whence == SEEK_DATA || whence == SEEK_HOLE
				? find_data_or_hole(file, offset, whence)
				: file_locate(file, offset, whence);

	if (found >= 0)
		file->offset = found;
	return outcome(found);
}

int hadafs_flush(struct hadafs_file *file)
{
	file_publish(file);
	return outcome(file->late_error);
}

static void report_use(struct hadafs_file *file)
{
	struct bridge_waiter wait = bridge_waiter(&file->fs->bridge, false);

	file_post_usage(file);

	LOCKED(&file->borrowing);
	loan_report(&file->loan, &file->fs->bridge.client, &wait.waiter);
}

int hadafs_fsync(struct hadafs_file *file)
{
	report_use(file);

	int error = file_sync(file);

	lanes_note_change(file);
	return outcome(file_late_error(file) ?: error);
}

int hadafs_ftruncate(struct hadafs_file *file, off_t length)
{
	struct request request = {.op = OP_TRUNCATE, .length = length};

	if (length < 0 || !(file->flags & OPEN_WRITE))
		return outcome(-EINVAL);
	return outcome(changed(file, file_ask(file, &request, &(struct reply){0})));
}

int hadafs_fallocate(struct hadafs_file *file, int mode, off_t offset, off_t length)
{
	struct request request = {
		.op = OP_FALLOCATE, .flags = mode, .offset = offset, .length = length};

	if (offset < 0 || length <= 0)
		return outcome(-EINVAL);
	if (mode & ~FALLOCATE_MODES)
		return outcome(-EOPNOTSUPP);
	if (!(file->flags & OPEN_WRITE))
		return outcome(-EBADF);
	if (length > INT64_MAX - offset)
		return outcome(-EFBIG);
	return outcome(changed(file, file_ask(file, &request, &(struct reply){0})));
}

int hadafs_fstat(struct hadafs_file *file, struct stat *status)
{
	struct reply reply = {0};
	int error = file_ask(file, &(struct request){.op = OP_FSTAT}, &reply);

	if (!error)
		*status = stat_of(&reply.attr);
	return outcome(error);
}

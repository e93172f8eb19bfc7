#include "hadafs/client/lanes.h"

#include "hadafs/client/file.h"

/* Formats with an index often read two pieces in a row, and then jump. */
#define READS_BEFORE_AHEAD 2

/*
 * A write goes unanswered only this soon after an answered one. So it is not sent to a server that
 * has long since stopped, or forgotten the token, and an error is not kept from the writer for
 * long.
 */
#define TRUST (100 * NS_PER_MS)

static struct lane *own_lane(struct lanes *lanes)
{
	static atomic_uint threads;
	static __thread unsigned number;

	number = number ?: ++threads;
	return &lanes->all[number % LANES];
}

static _Atomic uint64_t *counter_of(const struct hadafs_file *file)
{
	return &file->fs->lanes.changes[file->id.ino % CHANGE_COUNTERS];
}

void lanes_note_change(struct hadafs_file *file)
{
	++*counter_of(file);
}

void lanes_reset(struct lanes *lanes)
{
	for (struct lane *lane = lanes->all; lane < lanes->all + LANES; lane++)
		*lane = (struct lane){
			.mutex = PTHREAD_MUTEX_INITIALIZER,
			.behind.ring = lane->behind.ring,
			.reader = lane->reader,
		};
}

void lanes_free(struct lanes *lanes)
{
	for (struct lane *lane = lanes->all; lane < lanes->all + LANES; lane++) {
		behind_free(&lane->behind);
		free(lane->reader);
	}
}

/* The caller holds its mutex. */
static void end_lane(struct lane *lane)
{
	if (lane->is_reading)
		reader_stop(lane->reader);
	if (lane->behind.file)
		behind_finish(&lane->behind);
	lane->is_reading = false;
	lane->reads_in_order = 0;
	lane->trusted_until = 0;
	lane->unconfirmed = 0;
	lane->file = NULL;
}

static void lock_and_end(struct lane *lane)
{
	LOCKED(&lane->mutex);
	end_lane(lane);
}

static void settle_others(struct lanes *lanes, const struct lane *own,
			  const struct hadafs_file *file)
{
	for (struct lane *lane = lanes->all; lane < lanes->all + LANES; lane++) {
		uint64_t inode = lane->unconfirmed;

		if (inode && lane != own && (!file || inode == file->id.ino))
			lock_and_end(lane);
	}
}

void lanes_settle(struct lanes *lanes, const struct hadafs_file *file)
{
	struct lane *own = own_lane(lanes);

	if (own->file)
		lock_and_end(own);
	settle_others(lanes, own, file);
}

void lanes_leave(struct hadafs_file *file)
{
	struct lanes *lanes = &file->fs->lanes;

	for (struct lane *lane = lanes->all; lane < lanes->all + LANES; lane++)
		if (lane->file == file)
			lock_and_end(lane);
}

bool lanes_stop(struct lanes *lanes, struct waiter *waiter)
{
	for (struct lane *lane = lanes->all; lane < lanes->all + LANES; lane++) {
		if (wait_for_mutex(&lane->mutex, waiter))
			return false;
		end_lane(lane);
		pthread_mutex_unlock(&lane->mutex);
	}
	return true;
}

/* Reads or writes, and waits for each request. */
static ssize_t transfer(struct hadafs_file *file, enum op op, char *bytes, size_t length,
			uint64_t offset)
{
	size_t done = 0;

	while (done < length) {
		uint32_t size = (uint32_t)min(length - done, IO_MAX);
		struct request request = {.op = op, .offset = offset + done, .length = size};
		struct reply reply = {.data = bytes + done};

		if (op == OP_WRITE) {
			request.data = bytes + done;
			request.data_length = size;
		}

		int error = file_call(file, &request, &reply);

		if (error)
			return done ? (ssize_t)done : error;

		size_t moved = op == OP_WRITE ? min(reply.count, size) : reply.data_length;

		done += moved;
		if (moved < size)
			break;
	}
	return (ssize_t)done;
}

static bool start_reader(struct lane *lane, struct hadafs_file *file, uint64_t offset)
{
	size_t window = hadafs_service(&file->fs->config)->read_ahead;
	uint64_t token = file->token;

	if (file->is_synchronous || file->lost_lock || !window)
		return false;
	lane->reader = lane->reader ?: malloc(sizeof(*lane->reader));
	if (!lane->reader)
		return false;
	reader_start(lane->reader, &file->fs->bridge.client, token, offset, window);
	lane->reader->site = file->site;
	return true;
}

static bool continues_reading(const struct lane *lane, const struct hadafs_file *file,
			      uint64_t offset, uint64_t changes)
{
	if (lane->file != file || !lane->reads_in_order || lane->changes != changes ||
	    file_is_misplaced(file))
		return false;
	return lane->is_reading ? reader_covers(lane->reader, offset) : offset == lane->next_read;
}

/* The caller holds the lane's mutex. */
static ssize_t read_on(struct lane *lane, struct hadafs_file *file, void *buffer, size_t length,
		       uint64_t offset)
{
	struct bridge_waiter wait = bridge_waiter(&file->fs->bridge, true);

	if (!lane->is_reading && lane->reads_in_order >= READS_BEFORE_AHEAD)
		lane->is_reading = start_reader(lane, file, offset);
	if (lane->is_reading) {
		ssize_t got = reader_read(lane->reader, buffer, length, offset, &wait.waiter);

		if (got >= 0)
			return got;
		end_lane(lane);
		if (wait.waiter.signalled)
			return -EINTR;
	}
	lane->reads_in_order++;
	lane->next_read = offset + length;
	return transfer(file, OP_READ, buffer, length, offset);
}

ssize_t lanes_read(struct hadafs_file *file, void *buffer, size_t length, uint64_t offset)
{
	struct lane *lane = own_lane(&file->fs->lanes);

	/* Read first, so that it moves for every write that the next line does not wait for. */
	uint64_t changes = *counter_of(file);

	settle_others(&file->fs->lanes, lane, file);

	LOCKED(&lane->mutex);
	if (!continues_reading(lane, file, offset, changes)) {
		end_lane(lane);
		lane->file = file;
		lane->changes = changes;
	}
	return read_on(lane, file, buffer, length, offset);
}

static bool write_behind(struct lane *lane, struct hadafs_file *file, const void *data,
			 size_t length, uint64_t offset)
{
	if (lane->file != file || length > BEHIND_WRITE_MAX || clock_now() >= lane->trusted_until)
		return false;
	if (!lane->behind.file && !behind_start(&lane->behind, file))
		return false;
	lane->unconfirmed = file->id.ino;
	return behind_write(&lane->behind, data, length, offset);
}

ssize_t lanes_write(struct hadafs_file *file, const void *data, size_t length, uint64_t offset)
{
	struct lane *lane = own_lane(&file->fs->lanes);

	settle_others(&file->fs->lanes, lane, file);

	LOCKED(&lane->mutex);
	if (write_behind(lane, file, data, length, offset))
		return (ssize_t)length;
	end_lane(lane);

	ssize_t written = file_take_late_error(file)
				  ?: transfer(file, OP_WRITE, (char *)data, length, offset);

	if (written == (ssize_t)length && !file->is_synchronous && !file->late_error) {
		lane->file = file;
		lane->trusted_until = clock_now() + TRUST;
	}
	return written;
}

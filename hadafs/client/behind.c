#include "hadafs/client/behind.h"

#include "core/pages.h"
#include "hadafs/client/file.h"

bool behind_start(struct behind *behind, struct hadafs_file *file)
{
	struct bridge *bridge = &file->fs->bridge;
	struct bridge_waiter wait = bridge_waiter(bridge, false);

	behind->ring = behind->ring ?: pages_alloc(sizeof(*behind->ring));
	if (!behind->ring || atomic_exchange(&file->is_written_behind, true))
		return false;
	behind->token = file->token;
	if (file->lost_lock ||
	    channel_take_at(&bridge->client, file->site, &behind->channel, &wait.waiter)) {
		file->is_written_behind = false;
		return false;
	}
	ring_reset(behind->ring);
	behind->kept = (struct ring_cursor){0};
	behind->file = file;
	return true;
}

/* A write of nothing, after all that the run has so far. */
static struct request next_write(const struct behind *behind)
{
	return (struct request){
		.op = OP_WRITE_STAGED,
		.token = behind->token,
		.position = behind->file->staged + behind->kept.end,
		.floor = behind->file->staged,
	};
}

bool behind_write(struct behind *behind, const void *data, size_t length, uint64_t offset)
{
	struct bridge_waiter wait = bridge_waiter(&behind->file->fs->bridge, false);
	struct request request = next_write(behind);

	if (!ring_has_room(behind->ring, length))
		return false;
	request.offset = offset;
	request.data = data;
	request.data_length = (uint32_t)length;
	if (channel_tell(behind->channel, &request, &wait.waiter) == 0)
		return ring_append(behind->ring, &behind->kept, data, length, offset);
	channel_drop(behind->channel);
	return false;
}

static int confirm(struct behind *behind)
{
	struct bridge_waiter wait = bridge_waiter(&behind->file->fs->bridge, false);
	struct request request = next_write(behind);
	struct reply reply = {0};
	int status = 0;
	int error = channel_send(behind->channel, &request, 1, true, &wait.waiter);

	error = error
			?: channel_receive(behind->channel, request.op, &reply, &status,
					   &wait.waiter);
	return error ?: status;
}

/* The server skips what it already has, and this time says what is wrong with the rest. */
static int send_again(struct behind *behind)
{
	struct hadafs_file *file = behind->file;
	struct ring_cursor *kept = &behind->kept;
	struct request request;
	int error = 0;

	while (!error && kept->position < kept->end) {
		error = ring_next_write(behind->ring, kept, file->staged, &request);
		request.floor = request.position;
		error = error ?: file_call(file, &request, &(struct reply){0});
	}
	return error;
}

void behind_finish(struct behind *behind)
{
	struct hadafs_file *file = behind->file;
	int error = confirm(behind);

	if (!error)
		unsynced_note(&file->unsynced, behind->channel->site);
	channel_give(behind->channel);
	if (error)
		file_fail_late(file, send_again(behind));

	/* The server may have applied the start of a write that could not be sent whole. */
	file->staged += behind->kept.end + BEHIND_WRITE_MAX;
	file->is_written_behind = false;
	behind->file = NULL;
}

void behind_free(struct behind *behind)
{
	pages_free(behind->ring, sizeof(*behind->ring));
}

/* All that the kernel asks of a file's content, but for writes. */
#include <errno.h>
#include <linux/falloc.h>

#include "lwfs/fuse/grants.h"
#include "lwfs/fuse/loop.h"
#include "lwfs/fuse/mend.h"
#include "lwfs/fuse/operations.h"
#include "lwfs/fuse/stages.h"

static int prepare_to_read(struct caller *caller, struct node *node, const struct request *request)
{
	int error = caller_lock(caller, node);

	if (error)
		return error;
	if (caller->is_paging) {
		cache_will_fill(caller->mount, node);
		mend_note_read(node, fuse_req_ctx(caller->request)->pid, request->offset,
			       request->length);
	}
	error = stage_settle_pending(caller, node);

	/* A page that missed a write could be written back over it. */
	for (struct open *open = node->opens; caller->is_paging && open && !error;
	     open = open->next)
		error = open_fence(caller, open);
	node_unlock(node);
	return error;
}

/* However far the kernel reads ahead, a job takes only so many connections for that. */
static int read_in_turn(struct caller *caller, struct open *open, struct request *request,
			struct reply *reply)
{
	if (!caller->is_paging)
		return open_call(caller, open, request, reply);

	int error = wait_for_semaphore(&open->user->paging, &caller->waiter);

	if (error)
		return error;
	error = open_call(caller, open, request, reply);
	sem_post(&open->user->paging);
	return error;
}

void on_read(fuse_req_t fuse, UNUSED fuse_ino_t number, size_t size, off_t offset,
	     struct fuse_file_info *info)
{
	CALLER(caller, fuse);
	struct open *open = open_of(info);
	struct request request = {.op = OP_READ, .offset = (uint64_t)offset, .length = size};
	struct reply reply = {.data = loop_scratch()};

	caller.is_paging = is_for_page_cache(info);

	int error = prepare_to_read(&caller, open->node, &request);

	if (!error)
		error = read_in_turn(&caller, open, &request, &reply);
	if (error) {
		fuse_reply_err(fuse, -error);
		return;
	}
	counter_add(&caller.mount->counters, COUNT_READ_BYTES, reply.data_length);
	usage_count_piece(&caller, open,
			  (struct piece){READING, caller.is_paging ? WAY_PAGE_CACHE : WAY_FUSE,
					 (uint64_t)offset, reply.data_length, false});
	fuse_reply_buf(fuse, reply.data, reply.data_length);
}

/* An fsync answers for all the opens of its file, but for those that know of their loss. */
static int prepare_to_sync(struct caller *caller, struct open *open, uint64_t *began)
{
	struct node *node = open->node;
	int error = caller_lock(caller, node);

	if (error)
		return error;

	/* LIBIO must ask again before it writes, so that the mount knows what is unsynced. */
	grants_revoke(caller->mount, node, MAY_WRITE);
	error = stage_settle(caller, node);
	for (const struct open *other = node->opens; other; other = other->next)
		if (other != open && !other->late_error)
			unsynced_take_over(&open->unsynced, &other->unsynced);
	*began = clock_now();
	node_unlock(node);
	return error;
}

void on_fsync(fuse_req_t fuse, UNUSED fuse_ino_t number, int data_only, struct fuse_file_info *info)
{
	CALLER(caller, fuse);
	struct open *open = open_of(info);
	struct node *node = open->node;
	uint64_t began;
	int error = prepare_to_sync(&caller, open, &began);

	error = error ?: open_sync(&caller, open, data_only ? FSYNC_DATA_ONLY : 0, began);
	error = error ?: caller_lock(&caller, node);
	if (!error) {
		for (struct open *other = node->opens; other; other = other->next)
			unsynced_hand_back(&open->unsynced, &other->unsynced);
		if (node->type == S_IFREG)
			cache_forget(caller.mount, node);
		error = open_late_error(caller.mount, open);
		node_unlock(node);
	}
	fuse_reply_err(fuse, -error);
}

/* Makes a request that changes the content. */
static int change_content(struct caller *caller, struct open *open, struct request *request,
			  struct reply *reply)
{
	int error = caller_lock(caller, open->node);

	if (error)
		return error;
	open->is_dirty = true;
	error = grants_exclude(caller, open->node) ?: open_call(caller, open, request, reply);
	node_unlock(open->node);
	return error;
}

void on_fallocate(fuse_req_t fuse, UNUSED fuse_ino_t number, int mode, off_t offset, off_t length,
		  struct fuse_file_info *info)
{
	CALLER(caller, fuse);
	struct open *open = open_of(info);
	struct reply reply = {0};
	struct request request = {
		.op = OP_FALLOCATE,
		.flags = (uint32_t)mode,
		.offset = (uint64_t)offset,
		.length = (uint64_t)length,
	};

	if (mode & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE))
		fuse_reply_err(fuse, EOPNOTSUPP);
	else
		fuse_reply_err(fuse, -change_content(&caller, open, &request, &reply));
}

void on_lseek(fuse_req_t fuse, UNUSED fuse_ino_t number, off_t offset, int whence,
	      struct fuse_file_info *info)
{
	CALLER(caller, fuse);
	struct open *open = open_of(info);
	struct reply reply = {0};
	struct request request = {
		.op = OP_SEEK,
		.flags = whence == SEEK_HOLE ? SEEK_FOR_HOLE : 0,
		.offset = (uint64_t)offset,
	};
	int error = offset < 0 ? -ENXIO : caller_lock(&caller, open->node);

	if (!error) {
		/* A change in a mapping may lie where the server still has a hole. */
		if (cache_may_be_dirty(open->node))
			cache_purge(caller.mount, open->node);
		error = stage_settle_pending(&caller, open->node);
		node_unlock(open->node);
	}
	error = error ?: open_call(&caller, open, &request, &reply);
	if (error)
		fuse_reply_err(fuse, -error);
	else
		fuse_reply_lseek(fuse, (off_t)reply.offset);
}

/* After EXDEV the kernel reads and writes. */
static int copy_within_server(struct caller *caller, struct open *source, struct open *destination,
			      struct request *request, struct reply *reply)
{
	struct node *node = destination->node;
	int error = caller_lock(caller, node);

	if (error)
		return error;
	destination->is_dirty = true;
	error = grants_exclude(caller, node);
	request->token = source->token;
	request->site = source->site;
	request->other_token = destination->token;
	if (!error && (source->lost_lock || destination->lost_lock))
		error = -EIO;
	if (!error && request->site != destination->site)
		error = -EXDEV;
	error = error ?: client_call(&source->user->client, request, reply, &caller->waiter);
	if (!error)
		unsynced_note(&destination->unsynced, request->site);
	node_unlock(node);
	return error == -ENOTOKEN ? -EXDEV : error;
}

void on_copy_file_range(fuse_req_t fuse, UNUSED fuse_ino_t from, off_t from_offset,
			struct fuse_file_info *from_info, UNUSED fuse_ino_t to, off_t to_offset,
			struct fuse_file_info *to_info, size_t length, UNUSED int flags)
{
	CALLER(caller, fuse);
	struct open *source = open_of(from_info);
	struct open *destination = open_of(to_info);
	struct reply reply = {0};
	struct request request = {
		.op = OP_COPY,
		.offset = (uint64_t)from_offset,
		.length = min(length, (size_t)INT32_MAX),
		.other_offset = (uint64_t)to_offset,
	};
	int error = prepare_to_read(&caller, source->node, &request);

	error = error ?: copy_within_server(&caller, source, destination, &request, &reply);
	if (error) {
		fuse_reply_err(fuse, -error);
		return;
	}
	usage_count_copy(&caller, source, destination, reply.count);
	fuse_reply_write(fuse, reply.count);
}

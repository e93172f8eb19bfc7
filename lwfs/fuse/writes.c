/* A write that comes through the kernel: staged if it may be, else sent at once. */
#include <errno.h>

#include "lwfs/fuse/grants.h"
#include "lwfs/fuse/loop.h"
#include "lwfs/fuse/mend.h"
#include "lwfs/fuse/operations.h"
#include "lwfs/fuse/stages.h"

/* One write of the kernel's. */
struct write {
	struct open *open;
	struct request request;
	struct reply reply; /* how much was written, and the offset where that ended */
	bool is_cached;
	bool awaits_copy; /* into the room that its stage has made */
};

static int write_out(struct caller *caller, struct write *write, bool may_stage)
{
	struct open *open = write->open;
	struct request *request = &write->request;
	struct reply *reply = &write->reply;

	grants_revoke(caller->mount, open->node, ANY_RIGHT);
	open->is_dirty = true;
	reply->count = request->data_length;

	int error = may_stage ? stage_make_room(caller, open, request->data_length) : -EAGAIN;

	write->awaits_copy = !error;
	if (error == -EAGAIN) {
		error = stage_settle(caller, open->node);
		if (!error && may_stage)
			error = open_take_late_error(open);
		if (!error)
			error = open_call(caller, open, request, reply);
	}
	if (request->op == OP_WRITE)
		reply->offset = request->offset + reply->count;
	return error;
}

/* It must come before the node's mutex is let go. */
static void copy_to_stage(struct write *write)
{
	if (write->awaits_copy)
		stage_keep(write->open->node, &write->request);
	write->awaits_copy = false;
}

/* It has no process to return to, so it is never staged, and its error waits for a close. */
static int write_back(struct caller *caller, struct write *write)
{
	struct open *open = write->open;
	struct request *request = &write->request;

	mend_writeback(open->node, (char *)request->data, request->offset, request->data_length);

	int error = write_out(caller, write, false);

	if (!error && write->reply.count < request->data_length)
		error = -ENOSPC;
	open->late_error = open->late_error ?: error;
	return error;
}

static int write_for_program(struct caller *caller, struct write *write)
{
	struct node *node = write->open->node;
	const struct reply *reply = &write->reply;

	if (write->is_cached)
		cache_will_fill(caller->mount, node);

	int error = write_out(caller, write, write->request.op == OP_WRITE);
	struct patch patch = {reply->offset - reply->count, reply->count, write->request.data,
			      NULL};

	if (error || !reply->count || !mend_may_be_needed(node, write->is_cached))
		return error;
	copy_to_stage(write);
	if (write->is_cached)
		mend_cached_write(caller->mount, node, fuse_req_ctx(caller->request)->pid, &patch);
	else
		mend_direct_write(caller->mount, node, &patch);
	return 0;
}

/*
 * Answers first, so that the program fills its next pages while these are copied and sent. Pages
 * are misplaced if O_APPEND was set after the open and another node appended; they stay locked
 * until the answer. It lets the node's mutex go.
 */
static void answer_and_finish(fuse_req_t fuse, struct write *write, bool must_purge)
{
	struct caller caller = caller_until_parting(fuse_req_userdata(fuse));
	struct node *node = write->open->node;

	node_get(caller.mount, node);
	fuse_reply_write(fuse, write->reply.count);
	copy_to_stage(write);
	if (must_purge || stage_is_ripe(node))
		loop_hand_over(caller.mount);
	stage_send(&caller, node);
	if (must_purge)
		cache_purge(caller.mount, node);
	node_unlock(node);
	node_put(caller.mount, node, 1);
}

void on_write(fuse_req_t fuse, UNUSED fuse_ino_t number, const char *data, size_t size,
	      off_t offset, struct fuse_file_info *info)
{
	CALLER(caller, fuse);
	struct open *open = open_of(info);
	struct node *node = open->node;
	bool appends = (info->flags & O_APPEND) && !info->writepage;
	struct write write = {
		.open = open,
		.request.op = appends ? OP_APPEND : OP_WRITE,
		.request.offset = (uint64_t)offset,
		.request.data = data,
		.request.data_length = (uint32_t)size,
		.is_cached = is_for_page_cache(info),
	};
	int error = caller_lock(&caller, node);

	if (error) {
		fuse_reply_err(fuse, -error);
		return;
	}
	error = info->writepage ? write_back(&caller, &write) : write_for_program(&caller, &write);

	size_t count = write.reply.count;
	bool is_misplaced = !error && write.reply.offset != (uint64_t)offset + count;

	if (open->is_set_id || is_misplaced)
		node_expire_attr(caller.mount, node);
	if (error) {
		node_unlock(node);
		fuse_reply_err(fuse, -error);
		return;
	}
	counter_add(&caller.mount->counters, COUNT_WRITE_BYTES, count);
	usage_count_piece(&caller, open,
			  (struct piece){WRITING, info->writepage ? WAY_PAGE_CACHE : WAY_FUSE,
					 appends ? USAGE_IN_ORDER : (uint64_t)offset, count,
					 write.is_cached});
	answer_and_finish(fuse, &write, write.is_cached && is_misplaced);
}

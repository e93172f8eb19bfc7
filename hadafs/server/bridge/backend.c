#include "hadafs/server/bridge/bridge.h"
#include "hadafs/server/mesh/gossip.h"
#include "hadafs/server/mesh/upkeep.h"
#include "hadafs/server/query/orders.h"
#include "lwfs/server/server.h"
#include "lwfs/server/tenancy.h"

/* A write is at its member before it is confirmed, and every bridge asks that member. */
static int nothing_to_flush(UNUSED struct task *task)
{
	return 0;
}

static int (*const operations[OP_LIMIT])(struct task *task) = {
	[OP_LOOKUP] = bridge_lookup,	   [OP_GETATTR] = bridge_getattr,
	[OP_SETATTR] = bridge_setattr,	   [OP_READLINK] = bridge_readlink,
	[OP_MAKE] = bridge_make,	   [OP_LINK] = bridge_link,
	[OP_UNLINK] = bridge_remove,	   [OP_RMDIR] = bridge_remove,
	[OP_RENAME] = bridge_rename,	   [OP_STATFS] = bridge_statfs,
	[OP_GETXATTR] = bridge_xattr,	   [OP_SETXATTR] = bridge_xattr,
	[OP_LISTXATTR] = bridge_listxattr, [OP_REMOVEXATTR] = bridge_xattr,
	[OP_OPEN] = bridge_open,	   [OP_CREATE] = bridge_create,
	[OP_READ] = bridge_read,	   [OP_WRITE] = bridge_write,
	[OP_APPEND] = bridge_append,	   [OP_FLUSH] = nothing_to_flush,
	[OP_FSYNC] = bridge_fsync,	   [OP_READDIR] = bridge_readdir,
	[OP_FSTAT] = bridge_fstat,	   [OP_TRUNCATE] = bridge_truncate,
	[OP_FALLOCATE] = bridge_allocate,  [OP_SEEK] = bridge_seek,
	[OP_COPY] = bridge_copy,	   [OP_LOCK] = bridge_lock,
	[OP_TEST_LOCK] = bridge_lock,	   [OP_FLOCK] = bridge_lock,
	[OP_BORROW] = bridge_lend,	   [OP_MANAGE] = orders_answer,
	[OP_START] = orders_start,	   [OP_NEXT] = stream_serve,
};

/* What it has been waiting to write may be outdated once its client has gone to another bridge. */
static int check_promise(struct waiter *waiter)
{
	return tenancy_has_lapsed(waiter->subject) ? -ECANCELED : 0;
}

void task_renew(struct task *task)
{
	task->map = group_map(task->group);
	task->patience = patience_of(task->group);
	if (task->call && task->call->bound) {
		task->patience.waiter.check = check_promise;
		task->patience.waiter.subject = task->call->bound;
	}
}

int task_run(struct task *task, const struct plan *plan)
{
	int error = plan_run(task->group, task->map, plan, &task->patience);

	return error == -EAGAIN ? -ERESTART : error;
}

bool bridge_serves(struct bridge *bridge, const struct map *map)
{
	if (!map->count)
		return !bridge->group_id;
	if (!bridge->group_id && strcmp(map->name, bridge->export) == 0)
		bridge->group_id = map->id;
	return bridge->group_id == map->id;
}

static bool is_admitted(const struct task *task)
{
	for (uint32_t i = 0; i < task->map->user_count; i++)
		if (task->map->users[i] == task->caller->uid)
			return true;
	return !task->map->user_count || task->call->is_administrator || is_root(task);
}

/* Files that are open stay so, whoever may use the group now. */
static int admit(const struct task *task)
{
	const struct request *request = task->request;

	if (request->op == OP_MANAGE && order_needs_no_group(request->flags))
		return 0;
	if (!task->map->id) /* the servers are still founding it */
		return -ERESTART;
	if (!task->map->count || !bridge_serves(task->bridge, task->map))
		return -ENODEV;
	return task->call->open || is_admitted(task) ? 0 : -EACCES;
}

int task_review(struct task *task, int error)
{
	if (error != -ERESTART && error != -EREMCHG)
		return error;
	if (error == -EREMCHG)
		gossip_catch_up(task->group, task->map);
	error = patience_pause(&task->patience) ?: -ERESTART;
	task->map = group_map(task->group);
	return error;
}

static int run_to_the_end(struct task *task)
{
	int error;

	do
		error = task_review(task, admit(task) ?: operations[task->request->op](task));
	while (error == -ERESTART);
	return error;
}

static int run(struct backend *backend, struct call *call)
{
	struct bridge *bridge = container_of(backend, struct bridge, backend);
	struct task task = {
		.bridge = bridge,
		.group = &bridge->group,
		.call = call,
		.request = call->request,
		.reply = call->reply,
		.caller = call->credential,
	};
	const struct open *open = call->open;

	if (!operations[call->request->op])
		return -EOPNOTSUPP;
	if (open && (open->stream != NULL) != (call->request->op == OP_NEXT))
		return -EBADF;
	task_renew(&task);

	int error = run_to_the_end(&task);

	/* The space of a file that was just deleted may be on its way back. */
	if ((error == -ENOSPC || error == -EDQUOT) &&
	    !wait_for_time(3 * UPKEEP_PERIOD, &task.patience.waiter))
		error = run_to_the_end(&task);
	return error == -ENOTCONN || error == -EBUSY || error == -EPROTO ? -EIO : error;
}

static void close_open(struct backend *backend, void *open)
{
	struct stream *stream = ((struct open *)open)->stream;

	if (stream) {
		stream_free(stream);
		free(open);
	} else {
		open_close(&container_of(backend, struct bridge, backend)->group, open);
	}
}

static void abandon(struct backend *backend, void *open, bool has_moved)
{
	struct bridge *bridge = container_of(backend, struct bridge, backend);
	struct task task = {.bridge = bridge, .group = &bridge->group};

	if (!has_moved || ((struct open *)open)->stream)
		return;
	task_renew(&task);
	task.patience.waiter.deadline = clock_now() + UPKEEP_PERIOD;
	open_hand_over(&task, open);
}

static void tidy(struct backend *backend)
{
	server_tidy(container_of(backend, struct bridge, backend)->mesh);
}

static int measure(struct backend *backend, struct fs_stats *stats)
{
	return store_measure(&container_of(backend, struct bridge, backend)->group.store, stats);
}

static void avoid(struct backend *backend, const struct server_set *ailing)
{
	struct bridge *bridge = container_of(backend, struct bridge, backend);

	for (size_t i = 0; i < bridge->group.count; i++)
		bridge->is_ailing[i] = server_set_has(ailing, i);
}

void bridge_start(struct bridge *bridge)
{
	const struct map *map = group_map(&bridge->group);

	bridge->export = map->count ? map->name
			 : map->id  ? NO_GROUP
				    : bridge->group.settings->group;
	bridge->group_id = map->count ? map->id : 0;
	pthread_mutex_init(&bridge->listing_opens, NULL);
	bridge->backend = (struct backend){
		.run = run,
		.close = close_open,
		.abandon = abandon,
		.tidy = tidy,
		.vitals = &bridge->group.store.vitals,
		.measure = measure,
		.avoid = avoid,
	};
}

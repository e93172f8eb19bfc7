#include "lwfs/fuse/opens.h"

#include <errno.h>
#include <utlist.h>

#include "core/setup/log.h"
#include "lwfs/client/locking.h"
#include "lwfs/client/syncing.h"
#include "lwfs/fuse/board.h"
#include "lwfs/fuse/control.h"
#include "lwfs/fuse/grants.h"
#include "lwfs/fuse/locks.h"
#include "lwfs/fuse/mend.h"
#include "lwfs/fuse/moves.h"
#include "lwfs/fuse/operations.h"
#include "lwfs/fuse/routing.h"
#include "lwfs/fuse/stages.h"

/* The kernel's mark on the open of a program to be run. */
#define OPENED_FOR_EXEC 040

struct request open_again(struct mount *mount, const struct open *open, char path[PATH_MAX])
{
	return (struct request){
		.op = OP_OPEN,
		.flags = (open->flags & ~(OPEN_TRUNCATE | OPEN_EXCLUSIVE)) | OPEN_AGAIN,
		.file = node_ref(mount, open->node, path),
		.site = open->node->site,
	};
}

void open_take_token(struct open *open, uint64_t token, uint64_t site)
{
	open->node->site = site;
	open->site = site;
	open->token = token;
	open->is_stale = false;
}

static int reopen(struct caller *caller, struct open *open, uint64_t lost_token)
{
	char path[PATH_MAX];
	struct reply reply = {0};
	struct request request = open_again(caller->mount, open, path);
	int error = wait_for_mutex(&open->reopening, &caller->waiter);

	if (error)
		return error;
	if (open->token == lost_token) {
		if (open->lock_count)
			open->lost_lock = true;
		error = client_call(&open->user->client, &request, &reply, &caller->waiter);
		error = error == -EACCES ? -ESTALE : error;
		open->is_stale = error == -ESTALE;
		if (!error)
			open_take_token(open, reply.token, reply.site);
		board_end_epoch(caller->mount, open->slot);
	}
	pthread_mutex_unlock(&open->reopening);
	return error;
}

int open_call(struct caller *caller, struct open *open, struct request *request,
	      struct reply *reply)
{
	for (;;) {
		request->token = open->token;
		request->site = open->site;
		if (open->lost_lock && request_relies_on_locks(request))
			return -EIO;

		int error = client_call(&open->user->client, request, reply, &caller->waiter);

		if (!error)
			unsynced_note_request(&open->unsynced, request);
		if (error != -ENOTOKEN)
			return error;
		error = reopen(caller, open, request->token);
		if (error)
			return error;
	}
}

int open_take_late_error(struct open *open)
{
	if (!open->late_error || open->late_error_is_told)
		return 0;
	open->late_error_is_told = true;
	return open->late_error;
}

const char *open_name(struct mount *mount, const struct open *open, char path[PATH_MAX])
{
	return node_ref(mount, open->node, path).path ?: "a deleted file";
}

int open_late_error(struct mount *mount, struct open *open)
{
	char path[PATH_MAX];

	if (!open->late_error && unsynced_check(&open->unsynced, &mount->board->servers)) {
		log_error(
			"writes to %s may be lost: their server went down before they were synced",
			open_name(mount, open, path));
		open->late_error = -EIO;
	}
	return open->late_error;
}

int open_sync(struct caller *caller, struct open *open, uint32_t flags, uint64_t began)
{
	struct mount *mount = caller->mount;
	struct request request = {.op = OP_FSYNC, .flags = flags};
	char path[PATH_MAX];
	int error = open_call(caller, open, &request, &(struct reply){0});

	if (error)
		return error;

	const struct sync sync = {open_again(mount, open, path), request.site, began,
				  &open->unsynced};

	error = sync_finish(&open->user->client, &sync, &caller->waiter);
	if (error && error != -EINTR)
		log_error(
			"writes to %s may be lost: the server that they went to before a failover "
			"has not synced them",
			open_name(mount, open, path));
	return error;
}

/* A close promises no durability, so it waits for no server that was left. */
static void log_unsynced(struct mount *mount, const struct open *open)
{
	const struct servers *servers = &mount->board->servers;
	char path[PATH_MAX];

	for (size_t i = 0; !open->late_error && i < UNSYNCED_SITES; i++) {
		uint64_t site = open->unsynced.landings[i].site;

		if (unsynced_has(&open->unsynced, site) && !sites_share_machine(site, open->site) &&
		    !routing_reaches(mount, site))
			log_warning(
				"%s was closed with writes that %s had not synced; they are lost "
				"if it has lost power",
				open_name(mount, open, path),
				host_label(
					&mount->settings.servers->hosts[site_server(servers, site)])
					.text);
	}
}

/* Unless `surely`, it doesn't wait to hear that the server is done. */
static void close_token(struct user *user, uint64_t token, uint64_t site, bool surely,
			struct waiter *waiter)
{
	struct request request = {.op = OP_CLOSE, .token = token, .site = site};
	struct reply reply = {0};

	if (surely || client_tell(&user->client, &request, waiter))
		client_call(&user->client, &request, &reply, waiter);
}

static void release(struct mount *mount, struct open *open)
{
	struct caller caller = caller_after_reply(mount);
	struct node *node = open->node;

	caller_lock(&caller, node);
	grant_revoke(mount, open);
	stage_settle_open(&caller, open);
	log_unsynced(mount, open);
	usage_close(open);
	close_token(open->user, open->token, open->site, open->lock_count, &caller.waiter);
	locks_forget(mount, open);
	DL_DELETE(node->opens, open);
	if (!node->opens) {
		mend_forget(node);
		node->site = 0;
	}
	grants_review(mount, node);
	node_unlock(node);
	board_give_slot(mount, open->slot);
	open->user->open_count--;
	user_put(open->user);
	node_count_open(mount, node, false);
	node_put(mount, node, 1);
	free(open);
}

void open_close_token(struct open *open, struct waiter *waiter)
{
	close_token(open->user, open->token, open->site, false, waiter);
}

/*
 * The page cache splits an append at a page boundary, and only slows a file that is never read.
 * Every other open uses it, since without it a file can't be mapped.
 */
static void choose_caching(const struct open *open, struct fuse_file_info *info)
{
	info->direct_io =
		open->is_uncached || !(open->flags & OPEN_READ) || (open->flags & OPEN_APPEND);
	info->keep_cache = true;
}

/*
 * Lists the open with its node. The page cache stays only if the file is as it was at the last
 * open, and had by then been still for so long that any change would show.
 */
static void join(struct caller *caller, struct open *open, const struct attr *attr)
{
	struct node *node = open->node;
	bool settled = attr->flags & ATTR_SETTLED;

	LOCKED(&node->mutex);
	DL_APPEND(node->opens, open);
	moves_admit(caller->mount, open);
	if (node->type == S_IFDIR)
		return;
	grants_admit(caller->mount, open);

	/* As a claim would. One that appends may be meant for a child, which would need its size.
	 */
	if (!(open->flags & OPEN_APPEND) &&
	    control_knows(caller->mount, fuse_req_ctx(caller->request)->pid))
		grants_naturalize(caller->mount, open);

	/* The kernel empties a truncated file's cache itself, and holds off writeback meanwhile. */
	if (!(open->flags & OPEN_TRUNCATE) && !(settled && time_equal(node->cached, attr->ctime))) {
		grants_revoke(caller->mount, node, MAY_READ_AHEAD);
		cache_purge(caller->mount, node);
	}
	node->cached =
		settled && !(open->flags & OPEN_TRUNCATE) ? attr->ctime : (struct timespec){0};
}

/* Takes over the token in `reply`. Returns NULL if there is no memory. */
static struct open *adopt(struct caller *caller, struct node *node, uint32_t flags,
			  const struct reply *reply, struct fuse_file_info *info)
{
	struct mount *mount = caller->mount;
	struct open *open = node ? malloc(sizeof(*open)) : NULL;

	if (!open) {
		close_token(caller->user, reply->token, reply->site, false, &caller->waiter);
		return NULL;
	}
	*open = (struct open){
		.node = node,
		.user = user_get(caller->user),
		.flags = flags,
		.slot = node->type == S_IFREG ? board_take_slot(mount) : NO_SLOT,
		.is_uncached = mount->settings.strict || (info->flags & O_DIRECT),
		.is_set_id = reply->attr.mode & (S_ISUID | S_ISGID),
		.needs_flush = reply->flags & OPENED_NEEDS_FLUSH,
		.reopening = PTHREAD_MUTEX_INITIALIZER,
		.token = reply->token,
		.site = reply->site,
		.unsynced.is_needless = flags & (OPEN_SYNC | OPEN_DATA_SYNC),
		.is_dirty = flags & OPEN_TRUNCATE,
	};
	node_get(mount, node);
	open->user->open_count++;
	node_count_open(mount, node, true);
	join(caller, open, &reply->attr);
	if (node->type == S_IFREG)
		choose_caching(open, info);
	info->fh = (uintptr_t)open;
	return open;
}

/*
 * An open always asks about its last component. If the kernel took that from its cache and it is
 * wrong, ESTALE has the kernel look it up and try once more.
 */
static int check_name(struct caller *caller, struct node *node)
{
	char name[PATH_MAX];
	struct node *directory = node_unchecked_name(caller->mount, node, name);
	struct request request = {.op = OP_LOOKUP, .name = name};
	struct reply reply = {0};

	if (!directory)
		return 0;

	int error = caller_ask(caller, directory, &request, &reply);
	bool moved = error == -ENOENT || (!error && !file_id_equal(reply.attr.id, node->id));

	if (moved)
		nodes_rename(caller->mount, node->id, directory, name, NULL, NULL);
	node_put(caller->mount, directory, 1);
	return moved ? -ESTALE : error == -EINTR ? error : 0;
}

static uint32_t flags_of(const struct fuse_file_info *info)
{
	return open_flags_from_posix(info->flags) & ~OPEN_DIRECTORY;
}

static int open_node(struct caller *caller, struct node *node, struct request *request,
		     struct reply *reply)
{
	int error = check_name(caller, node) ?: caller_lock(caller, node);

	if (error)
		return error;

	/* The reply's size must be right, and nothing may be staged across a truncation. */
	error = request->flags & OPEN_TRUNCATE ? grants_exclude(caller, node)
					       : stage_settle(caller, node);
	if (!error)
		error = caller_ask(caller, node, request, reply);
	node_unlock(node);
	return error;
}

void on_open(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info)
{
	CALLER(caller, fuse);
	struct node *node = node_of(caller.mount, number);
	struct request request = {.op = OP_OPEN, .flags = flags_of(info)};
	struct reply reply = {0};

	if (node->type == S_IFDIR)
		request.flags = OPEN_READ | OPEN_DIRECTORY;
	else if (info->flags & OPENED_FOR_EXEC)
		request.flags |= OPEN_AGAIN; /* its owner may run a program that nobody may read */

	int error = open_node(&caller, node, &request, &reply);
	struct open *open = error ? NULL : adopt(&caller, node, request.flags, &reply, info);

	if (!open) {
		fuse_reply_err(fuse, error ? -error : ENOMEM);
		return;
	}
	node_compare_attr(caller.mount, node, &reply.attr);
	if (fuse_reply_open(fuse, info))
		release(caller.mount, open);
}

void on_create(fuse_req_t fuse, fuse_ino_t parent, const char *name, mode_t mode,
	       struct fuse_file_info *info)
{
	CALLER(caller, fuse);
	struct mount *mount = caller.mount;
	struct node *directory = node_of(mount, parent);
	struct fuse_entry_param entry;
	struct reply reply = {0};
	struct request request = {
		.op = OP_CREATE,
		.flags = flags_of(info),
		.name = name,
		.attr.mode = S_IFREG | (mode & 07777),
		.umask = fuse_req_ctx(fuse)->umask & 0777,
	};
	int error = caller_ask(&caller, directory, &request, &reply);

	if (error) {
		fuse_reply_err(fuse, -error);
		return;
	}
	node_keep_attr(mount, directory, &reply.directory, caller.tick);

	struct node *node = enter_name(&caller, directory, name, &reply.attr, &entry);
	struct open *open = adopt(&caller, node, request.flags, &reply, info);

	if (!open)
		fuse_reply_err(fuse, ENOMEM);
	else if (fuse_reply_create(fuse, &entry, info) == 0)
		return;
	else
		release(mount, open);
	if (node)
		node_put(mount, node, 1);
}

int open_flush(struct caller *caller, struct open *open)
{
	struct reply reply = {0};

	if (!open->needs_flush || !open->is_dirty)
		return 0;

	int error = open_call(caller, open, &(struct request){.op = OP_FLUSH}, &reply);

	if (error == -EINTR)
		return error;
	open->is_dirty = open->grant.rights & MAY_WRITE;
	open->late_error = open->late_error ?: error;
	return 0;
}

int open_fence(struct caller *caller, struct open *open)
{
	struct reply reply = {0};
	struct request request = {
		.op = OP_FENCE,
		.token = open->token,
		.epoch = caller->mount->board->epochs[open->slot],
	};

	if (!open->grant.needs_fence)
		return 0;
	request.site = open->site;

	int error = client_call(&open->user->client, &request, &reply, &caller->waiter);

	open->grant.needs_fence = error == -EINTR;
	return error == -EINTR ? error : 0; /* a server that has lost the token takes no write */
}

/* Only a server that answers can tell whether it has lost power. */
static int await_server(struct caller *caller, struct open *open)
{
	if (!unsynced_has(&open->unsynced, open->site) ||
	    (routing_reaches(caller->mount, open->site) &&
	     client_is_in_touch(&open->user->client, open->site, &caller->waiter)))
		return 0;

	int error = open_call(caller, open, &(struct request){.op = OP_FLUSH}, &(struct reply){0});

	return error == -ESTALE ? 0 : error;
}

/* Comes at every close, so a new epoch also tells LIBIO of descriptors closed behind its back. */
void on_flush(fuse_req_t fuse, UNUSED fuse_ino_t number, struct fuse_file_info *info)
{
	CALLER(caller, fuse);
	struct open *open = open_of(info);

	board_end_epoch(caller.mount, open->slot);

	int error = caller_lock(&caller, open->node);

	if (!error) {
		grant_revoke(caller.mount, open);
		open->grant.claimers[0] = open->grant.claimers[1] = 0;
		error = stage_settle_open(&caller, open) ?: open_fence(&caller, open) ?: open_flush(&caller, open);
		error = error ?: locks_drop_owner(&caller, open, info->lock_owner);
		error = error ?: await_server(&caller, open) ?: open_late_error(caller.mount, open);
		node_unlock(open->node);
	}
	fuse_reply_err(fuse, -error);
}

void on_release(fuse_req_t fuse, UNUSED fuse_ino_t number, struct fuse_file_info *info)
{
	struct mount *mount = fuse_req_userdata(fuse);

	/* The kernel sends only so many requests like this one at a time. */
	fuse_reply_err(fuse, 0);
	release(mount, open_of(info));
}

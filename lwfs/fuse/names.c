/* Looking up, making and removing names. */
#include <errno.h>
#include <stdio.h>

#include "lwfs/client/stat.h"
#include "lwfs/fuse/operations.h"

struct node *enter_name(struct caller *caller, struct node *directory, const char *name,
			const struct attr *attr, struct fuse_entry_param *entry)
{
	struct mount *mount = caller->mount;
	struct node *node = nodes_enter(mount, directory, name, attr);
	struct attr current = *attr;

	if (!node)
		return NULL;

	bool is_current = node->type != S_IFREG ||
			  !board_staged_since(mount->board, node->id.ino, caller->tick) ||
			  fetch_attr(caller, node, &current) == 0;
	double attr_timeout = node_offer_attr(mount, node, &current, caller->tick);

	*entry = (struct fuse_entry_param){
		.ino = node_number(mount, node),
		.generation = node->id.stamp,
		.attr = stat_of(&current),
		.attr_timeout = is_current ? attr_timeout : 0,
		.entry_timeout = node_offer_name(mount, node),
	};
	return node;
}

static void reply_entry(struct caller *caller, int error, struct node *directory, const char *name,
			const struct attr *attr)
{
	struct fuse_entry_param entry;

	if (error || !attr->mode) { /* another node may have removed it at once */
		fuse_reply_err(caller->request, error ? -error : EIO);
		return;
	}

	struct node *node = enter_name(caller, directory, name, attr, &entry);

	if (!node)
		fuse_reply_err(caller->request, ENOMEM);
	else if (fuse_reply_entry(caller->request, &entry))
		node_put(caller->mount, node, 1);
}

void on_lookup(fuse_req_t fuse, fuse_ino_t parent, const char *name)
{
	CALLER(caller, fuse);
	struct node *directory = node_of(caller.mount, parent);
	struct request request = {.op = OP_LOOKUP, .name = name};
	struct reply reply = {0};

	reply_entry(&caller, caller_ask(&caller, directory, &request, &reply), directory, name,
		    &reply.attr);
}

void on_forget(fuse_req_t fuse, fuse_ino_t number, uint64_t count)
{
	on_forget_multi(fuse, 1, &(struct fuse_forget_data){number, count});
}

void on_forget_multi(fuse_req_t fuse, size_t count, struct fuse_forget_data *forgets)
{
	struct mount *mount = fuse_req_userdata(fuse);

	for (size_t i = 0; i < count; i++)
		node_put(mount, node_of(mount, forgets[i].ino), forgets[i].nlookup);
	fuse_reply_none(fuse);
}

static void make(fuse_req_t fuse, fuse_ino_t parent, struct request request)
{
	CALLER(caller, fuse);
	struct node *directory = node_of(caller.mount, parent);
	struct reply reply = {0};

	request.op = OP_MAKE;
	request.umask = fuse_req_ctx(fuse)->umask & 0777;

	int error = caller_ask(&caller, directory, &request, &reply);

	node_keep_attr(caller.mount, directory, &reply.directory, caller.tick);
	reply_entry(&caller, error, directory, request.name, &reply.attr);
}

void on_mknod(fuse_req_t fuse, fuse_ino_t parent, const char *name, mode_t mode, dev_t device)
{
	make(fuse, parent, (struct request){.name = name, .attr = {.mode = mode, .rdev = device}});
}

void on_mkdir(fuse_req_t fuse, fuse_ino_t parent, const char *name, mode_t mode)
{
	make(fuse, parent, (struct request){.name = name, .attr.mode = S_IFDIR | (mode & 07777)});
}

void on_symlink(fuse_req_t fuse, const char *target, fuse_ino_t parent, const char *name)
{
	make(fuse, parent, (struct request){.name = name, .target = target, .attr.mode = S_IFLNK});
}

void on_link(fuse_req_t fuse, fuse_ino_t number, fuse_ino_t parent, const char *name)
{
	CALLER(caller, fuse);
	struct node *directory = node_of(caller.mount, parent);
	char path[PATH_MAX];
	struct reply reply = {0};
	struct request request = {
		.op = OP_LINK,
		.other_file = node_ref(caller.mount, directory, path),
		.other_name = name,
	};
	int error = caller_ask(&caller, node_of(caller.mount, number), &request, &reply);

	node_keep_attr(caller.mount, directory, &reply.directory, caller.tick);
	reply_entry(&caller, error, directory, name, &reply.attr);
}

static void remove_name(fuse_req_t fuse, enum op op, fuse_ino_t parent, const char *name)
{
	CALLER(caller, fuse);
	struct node *directory = node_of(caller.mount, parent);
	struct reply reply = {0};
	int error =
		caller_ask(&caller, directory, &(struct request){.op = op, .name = name}, &reply);

	node_keep_attr(caller.mount, directory, &reply.directory, caller.tick);
	if (!error)
		nodes_rename(caller.mount, reply.attr.id, directory, name, NULL, NULL);
	fuse_reply_err(fuse, -error);
}

void on_unlink(fuse_req_t fuse, fuse_ino_t parent, const char *name)
{
	remove_name(fuse, OP_UNLINK, parent, name);
}

void on_rmdir(fuse_req_t fuse, fuse_ino_t parent, const char *name)
{
	remove_name(fuse, OP_RMDIR, parent, name);
}

void on_rename(fuse_req_t fuse, fuse_ino_t parent, const char *from_name, fuse_ino_t new_parent,
	       const char *to_name, unsigned flags)
{
	CALLER(caller, fuse);
	struct mount *mount = caller.mount;
	struct node *from = node_of(mount, parent);
	struct node *to = node_of(mount, new_parent);
	char path[PATH_MAX];
	struct reply reply = {0};
	struct request request = {
		.op = OP_RENAME,
		.flags = flags,
		.name = from_name,
		.other_file = node_ref(mount, to, path),
		.other_name = to_name,
	};
	bool is_known = !(flags & ~(RENAME_NOREPLACE | RENAME_EXCHANGE | RENAME_WHITEOUT));
	int error = is_known ? caller_ask(&caller, from, &request, &reply) : -EINVAL;

	node_keep_attr(mount, to, NULL, caller.tick);
	node_keep_attr(mount, from, &reply.directory, caller.tick);
	if (!error) {
		nodes_rename(mount, reply.displaced.id, to, to_name,
			     flags & RENAME_EXCHANGE ? from : NULL, from_name);
		nodes_rename(mount, reply.attr.id, from, from_name, to, to_name);
	}
	fuse_reply_err(fuse, -error);
}

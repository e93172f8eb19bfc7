/* Attributes, link targets and free space. */
#include <errno.h>

#include "lwfs/client/stat.h"
#include "lwfs/fuse/grants.h"
#include "lwfs/fuse/operations.h"
#include "lwfs/fuse/stages.h"

/* An open's token finds the file when its names are gone. */
int fetch_attr(struct caller *caller, struct node *node, struct attr *attr)
{
	struct reply reply = {0};
	int error = caller_lock(caller, node);

	if (error)
		return error;
	error = stage_settle_pending(caller, node);

	bool by_token = !error && node->opens && node->type == S_IFREG;

	if (by_token)
		error = open_call(caller, node->opens->prev, &(struct request){.op = OP_FSTAT},
				  &reply);
	node_unlock(node);
	if (by_token ? error == -ESTALE : !error)
		error = caller_ask(caller, node, &(struct request){.op = OP_GETATTR}, &reply);
	if (!error && (reply.attr.mode & S_IFMT) != node->type)
		error = -ESTALE;
	if (!error)
		*attr = reply.attr;
	return error;
}

static void reply_attr(struct caller *caller, int error, struct node *node, const struct attr *attr,
		       bool may_keep)
{
	if (error) {
		fuse_reply_err(caller->request, -error);
		return;
	}

	struct stat status = stat_of(attr);
	double timeout = node_offer_attr(caller->mount, node, attr, caller->tick);

	fuse_reply_attr(caller->request, &status, may_keep ? timeout : 0);
}

void on_getattr(fuse_req_t fuse, fuse_ino_t number, UNUSED struct fuse_file_info *info)
{
	CALLER(caller, fuse);
	struct node *node = node_of(caller.mount, number);
	struct attr attr;
	bool is_kept = node_take_kept_attr(caller.mount, node, &attr);

	reply_attr(&caller, is_kept ? 0 : fetch_attr(&caller, node, &attr), node, &attr, true);
}

static struct request setattr_request(const struct stat *wanted, int which)
{
	static const struct {
		int fuse;
		uint32_t wire;
	} names[] = {
		{FUSE_SET_ATTR_MODE, SET_MODE},
		{FUSE_SET_ATTR_UID, SET_UID},
		{FUSE_SET_ATTR_GID, SET_GID},
		{FUSE_SET_ATTR_SIZE, SET_SIZE},
		{FUSE_SET_ATTR_ATIME, SET_ATIME},
		{FUSE_SET_ATTR_MTIME, SET_MTIME},
		{FUSE_SET_ATTR_ATIME_NOW, SET_ATIME_NOW},
		{FUSE_SET_ATTR_MTIME_NOW, SET_MTIME_NOW},
	};
	struct request request = {
		.op = OP_SETATTR,
		.attr = {.mode = wanted->st_mode & 07777,
			 .uid = wanted->st_uid,
			 .gid = wanted->st_gid,
			 .size = (uint64_t)wanted->st_size,
			 .atime = wanted->st_atim,
			 .mtime = wanted->st_mtim},
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (which & names[i].fuse)
			request.flags |= names[i].wire;
	return request;
}

/* The caller holds the node's mutex. */
static int change_attr(struct caller *caller, struct node *node, struct open *open,
		       struct request request, struct reply *reply)
{
	bool resizes = request.flags & SET_SIZE;
	int error = resizes ? grants_exclude(caller, node) : stage_settle_pending(caller, node);

	/* Writes that a server's own file system holds back would overwrite the times. */
	for (struct open *each = node->opens; each && !error; each = each->next) {
		error = open_flush(caller, each);
		each->is_set_id |= request.attr.mode & (S_ISUID | S_ISGID);
	}
	if (error)
		return error;

	/* ftruncate needs only its descriptor, whatever the mode has become. */
	if (open && resizes && !(request.flags & (SET_MODE | SET_UID | SET_GID))) {
		request = (struct request){.op = OP_TRUNCATE, .length = request.attr.size};
		open->is_dirty = true;
		return open_call(caller, open, &request, reply);
	}
	return caller_ask(caller, node, &request, reply);
}

void on_setattr(fuse_req_t fuse, fuse_ino_t number, struct stat *wanted, int which,
		struct fuse_file_info *info)
{
	CALLER(caller, fuse);
	struct node *node = node_of(caller.mount, number);
	struct reply reply = {0};
	bool is_open = false;
	int error = caller_lock(&caller, node);

	if (!error) {
		error = change_attr(&caller, node, info ? open_of(info) : NULL,
				    setattr_request(wanted, which), &reply);
		is_open = node->opens;
		node_unlock(node);
	}

	/* The kernel would keep this reply even if a grant overtook it. */
	reply_attr(&caller, error, node, &reply.attr, !is_open);
}

void on_readlink(fuse_req_t fuse, fuse_ino_t number)
{
	CALLER(caller, fuse);
	char target[PATH_MAX];
	struct request request = {.op = OP_READLINK, .length = sizeof(target) - 1};
	struct reply reply = {.data = target};
	int error = caller_ask(&caller, node_of(caller.mount, number), &request, &reply);

	if (error) {
		fuse_reply_err(fuse, -error);
		return;
	}
	target[reply.data_length] = '\0';
	fuse_reply_readlink(fuse, target);
}

void on_statfs(fuse_req_t fuse, fuse_ino_t number)
{
	CALLER(caller, fuse);
	struct request request = {.op = OP_STATFS};
	struct reply reply = {0};
	int error = caller_ask(&caller, node_of(caller.mount, number), &request, &reply);
	const struct statvfs status = statvfs_of(&reply.stats);

	if (error)
		fuse_reply_err(fuse, -error);
	else
		fuse_reply_statfs(fuse, &status);
}

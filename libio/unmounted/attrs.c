/* The calls that read and set what a file on a volume has besides its content. */
#include "libio/unmounted/attrs.h"

#include <linux/magic.h>
#include <sys/statvfs.h>

#include "lwfs/client/stat.h"

/* In statfs's flags: they mean something. */
#define FLAGS_ARE_VALID 0x20

struct stat stat_on(const struct volume *volume, const struct attr *attr)
{
	struct stat status = stat_of(attr);

	status.st_dev = volume_device(volume);
	return status;
}

static ssize_t stat_at(struct site *site, void *status)
{
	struct attr attr;
	int error = site_look_up(site, LOOKUP_GLANCE, &attr);

	if (error || !status)
		return error ?: -EFAULT;
	*(struct stat *)status = stat_on(site->base.volume, &attr);
	return 0;
}

int unmounted_stat(struct route *route, int flags, struct stat *status)
{
	if ((flags & AT_EMPTY_PATH) && route->start >= 0 && (!route->path || !*route->path))
		return unmounted_fstat(route->start, status);
	return (int)route_act(route, flags, stat_at, status);
}

int check_access(const struct attr *attr, int mode, bool is_effective)
{
	uid_t uid = is_effective ? geteuid() : getuid();
	gid_t gid = is_effective ? getegid() : getgid();
	uint32_t rights = attr->mode;

	if (uid == 0)
		rights = R_OK | W_OK | (S_ISDIR(attr->mode) || (attr->mode & 0111) ? X_OK : 0);
	else if (uid == attr->uid)
		rights >>= 6;
	else if (gid == attr->gid || group_member(attr->gid))
		rights >>= 3;
	return (uint32_t)mode & ~rights ? -EACCES : 0;
}

struct access_call {
	int mode;
	bool is_effective;
};

/* An ACL or a squashed root can overrule the mode, and opening is the one way to ask a server. */
static int try_opening(struct site *site, const struct attr *found, int mode)
{
	struct request request = {
		.op = OP_OPEN,
		.flags = (mode & R_OK ? OPEN_READ : 0) | (mode & W_OK ? OPEN_WRITE : 0),
	};
	struct reply reply = {0};
	int error = site_ask_file(site, found, &request, &reply);

	if (!error)
		visit_close(site->visit, site->base.volume, reply.token, reply.site, false);
	return error;
}

static ssize_t access_at(struct site *site, void *context)
{
	const struct access_call *call = context;
	struct attr attr;
	int error = site_look_up(site, 0, &attr);

	if (error)
		return error;
	if (!S_ISREG(attr.mode) || !(call->mode & (R_OK | W_OK)) || attr.uid == geteuid() ||
	    (!call->is_effective && getuid() != geteuid()))
		return check_access(&attr, call->mode, call->is_effective);
	return check_access(&attr, call->mode & X_OK, true) ?: try_opening(site, &attr, call->mode);
}

int unmounted_access(struct route *route, int flags, int mode)
{
	if (mode & ~(R_OK | W_OK | X_OK))
		return TO_KERNEL;
	return (int)route_act(route, flags, access_at,
			      &(struct access_call){mode, flags & AT_EACCESS});
}

struct question {
	struct request request;
	struct reply reply;
	int refusal; /* of the arguments, which only a file on a volume should get */
	const struct volume *volume;
};

static ssize_t ask_at(struct site *site, void *context)
{
	struct question *question = context;
	struct attr found = {.id = site->base.id};
	bool is_known = !*site_name(site) && !site->wants_directory;
	int error = is_known ? 0 : site_look_up(site, 0, &found);

	question->volume = site->base.volume;
	if (error || question->refusal)
		return error ?: question->refusal;
	return site_ask_file(site, &found, &question->request, &question->reply);
}

static int ask(struct route *route, int flags, struct question *question)
{
	return (int)route_act(route, flags, ask_at, question);
}

/* It says FUSE, so that libraries which choose by the type treat it as they do the mount. */
int unmounted_statfs(struct route *route, int flags, struct statfs *status)
{
	struct question question = {.request.op = OP_STATFS};
	const struct fs_stats *stats = &question.reply.stats;
	int error = ask(route, flags, &question);

	if (error)
		return error;
	*status = (struct statfs){
		.f_type = FUSE_SUPER_MAGIC,
		.f_bsize = (long)stats->block_size,
		.f_frsize = (long)stats->block_size,
		.f_blocks = stats->blocks,
		.f_bfree = stats->blocks_free,
		.f_bavail = stats->blocks_available,
		.f_files = stats->files,
		.f_ffree = stats->files_free,
		.f_namelen = (long)stats->name_max,
		.f_flags = FLAGS_ARE_VALID | ST_NOSUID | ST_NODEV,
	};
	memcpy(&status->f_fsid, &question.volume->mark, sizeof(status->f_fsid));
	return 0;
}

int unmounted_chmod(struct route *route, int flags, mode_t mode)
{
	struct question question = {
		.request = {.op = OP_SETATTR, .flags = SET_MODE, .attr.mode = mode & ALLPERMS}};

	return ask(route, flags, &question);
}

int unmounted_chown(struct route *route, int flags, uid_t uid, gid_t gid)
{
	struct question question = {
		.request = {.op = OP_SETATTR, .attr = {.uid = uid, .gid = gid}}};

	question.request.flags =
		(uid == (uid_t)-1 ? 0 : SET_UID) | (gid == (gid_t)-1 ? 0 : SET_GID);
	return ask(route, flags, &question);
}

int unmounted_set_times(struct route *route, int flags, const struct timespec times[2])
{
	struct question question = {.request.op = OP_SETATTR};

	question.refusal = request_set_times(&question.request, times);
	if (!question.request.flags) /* that would be a chown */
		question.request.op = OP_GETATTR;
	return ask(route, flags, &question);
}

int unmounted_truncate(struct route *route, off_t length)
{
	struct question question = {
		.request = {.op = OP_SETATTR, .flags = SET_SIZE, .attr.size = (uint64_t)length},
		.refusal = length < 0 ? -EINVAL : 0,
	};

	return ask(route, 0, &question);
}

ssize_t unmounted_xattr(struct route *route, int flags, const struct xattr_call *call)
{
	struct question question = {
		.request = {.op = call->op, .flags = (uint32_t)call->flags, .name = call->name},
		.reply.data = (void *)call->value,
	};

	if (call->name && (!*call->name || strlen(call->name) > XATTR_NAME_MAX))
		question.refusal = -ERANGE;
	if (call->op == OP_SETXATTR && call->size > XATTR_SIZE_MAX)
		question.refusal = -E2BIG;
	if (call->op == OP_SETXATTR) {
		question.request.data = call->value;
		question.request.data_length = (uint32_t)call->size;
	} else {
		question.request.length = min(call->size, (size_t)XATTR_SIZE_MAX);
	}
	return ask(route, flags, &question) ?: (ssize_t)question.reply.count;
}

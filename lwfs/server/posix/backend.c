/* Takes on the caller's identity, finds the file, and picks the operation. */
#include <sched.h>
#include <sys/statvfs.h>

#include "lwfs/server/posix/internal.h"
#include "lwfs/server/posix/posix.h"
#include "lwfs/server/sharing/vitals.h"

#define CACHED_FILES_MAX ((size_t)65536)

struct posix_backend {
	struct backend backend;
	struct files files;
	struct vitals vitals;
	bool changes_identity;
	atomic_bool is_read_only;
};

static int (*const operations[OP_LIMIT])(struct task *task) = {
	[OP_LOOKUP] = posix_lookup,
	[OP_GETATTR] = posix_getattr,
	[OP_SETATTR] = posix_setattr,
	[OP_READLINK] = posix_readlink,
	[OP_MAKE] = posix_make,
	[OP_LINK] = posix_link,
	[OP_UNLINK] = posix_remove,
	[OP_RMDIR] = posix_remove,
	[OP_RENAME] = posix_rename,
	[OP_STATFS] = posix_statfs,
	[OP_GETXATTR] = posix_read_xattr,
	[OP_SETXATTR] = posix_setxattr,
	[OP_LISTXATTR] = posix_read_xattr,
	[OP_REMOVEXATTR] = posix_removexattr,
	[OP_OPEN] = posix_open,
	[OP_CREATE] = posix_create,
	[OP_READ] = posix_read,
	[OP_WRITE] = posix_write,
	[OP_APPEND] = posix_append,
	[OP_FLUSH] = posix_flush,
	[OP_FSYNC] = posix_fsync,
	[OP_READDIR] = posix_readdir,
	[OP_FSTAT] = posix_fstat,
	[OP_TRUNCATE] = posix_truncate,
	[OP_FALLOCATE] = posix_allocate,
	[OP_SEEK] = posix_seek,
	[OP_COPY] = posix_copy,
	[OP_LOCK] = posix_lock,
	[OP_TEST_LOCK] = posix_test_lock,
	[OP_FLOCK] = posix_flock,
};

static struct posix_backend *posix_of(struct backend *backend)
{
	return container_of(backend, struct posix_backend, backend);
}

/* Gives the thread a umask of its own. */
static int start_thread(UNUSED struct backend *backend)
{
	return outcome(unshare(CLONE_FS));
}

void use_umask(uint32_t mask)
{
	static __thread uint32_t current = UINT32_MAX;

	if (mask != current)
		umask(mask);
	current = mask;
}

static int attempt(struct posix_backend *posix, struct call *call)
{
	struct files *files = &posix->files;
	AUTO_PUT struct file *named = NULL;
	struct posix_open *open = call->open;

	if (!operations[call->request->op])
		return -EOPNOTSUPP;

	int error = open ? 0 : files_resolve(files, &call->request->file, &named);

	if (error)
		return error;
	return operations[call->request->op](&(struct task){
		.files = files,
		.file = open ? open->file : named,
		.open = open,
		.request = call->request,
		.reply = call->reply,
		.call = call,
		.is_read_only = posix->is_read_only,
	});
}

/* What is not named here is taken for a change. */
static bool only_looks(const struct request *request)
{
	switch (request->op) {
	case OP_OPEN:
		return !(request->flags & (OPEN_WRITE | OPEN_APPEND | OPEN_TRUNCATE));
	case OP_LOOKUP:
	case OP_GETATTR:
	case OP_READLINK:
	case OP_STATFS:
	case OP_GETXATTR:
	case OP_LISTXATTR:
	case OP_READ:
	case OP_FLUSH:
	case OP_FSYNC:
	case OP_READDIR:
	case OP_FSTAT:
	case OP_SEEK:
	case OP_LOCK:
	case OP_TEST_LOCK:
	case OP_FLOCK:
		return true;
	default:
		return !operations[request->op];
	}
}

/* Programs such as `mkdir -p` count on EEXIST coming first. */
static int refuse_change(struct files *files, const struct request *request)
{
	AUTO_PUT struct file *directory = NULL;
	struct attr attr;

	if (request->op == OP_MAKE && !files_resolve(files, &request->file, &directory) &&
	    !look_up(files, directory->fd, request->name, &attr, NULL))
		return -EEXIST;
	return -EROFS;
}

static int run(struct backend *backend, struct call *call)
{
	struct posix_backend *posix = posix_of(backend);
	int error = posix->changes_identity ? credential_assume(call->credential) : 0;

	if (error)
		return error;
	if (posix->is_read_only && !only_looks(call->request))
		return refuse_change(&posix->files, call->request);

	struct timing timing = vitals_begin(&posix->vitals, call->request);

	error = attempt(posix, call);
	vitals_end(&posix->vitals, &timing, error);

	/* What ran out may be held by nothing but our own idle descriptors. */
	if (error == -ENOSPC || error == -EDQUOT || error == -EMFILE) {
		files_purge(&posix->files, error == -EMFILE ? SHELF_DIRECTORIES : SHELF_FILES);
		error = attempt(posix, call);
	}
	/* To a client or to its kernel, these would mean something else. */
	if (error == -ENOTOKEN || error == -ENOTCONN || error == -EPROTO)
		return -EIO;
	if (error == -EMFILE)
		return -ENFILE;
	return error == -ENOSYS ? -EOPNOTSUPP : error;
}

static void close_open(UNUSED struct backend *backend, void *open)
{
	posix_close(open);
}

static void tidy(struct backend *backend)
{
	files_tidy(&posix_of(backend)->files);
}

static int measure(struct backend *backend, struct fs_stats *stats)
{
	struct statvfs status;

	if (fstatvfs(posix_of(backend)->files.root->fd, &status) < 0)
		return -errno;
	stats->blocks = status.f_blocks;
	stats->blocks_available = status.f_bavail;
	return 0;
}

int posix_backend_open(const char *path, const struct key *cluster_key, size_t file_limit,
		       struct backend **backend)
{
	struct posix_backend *posix = calloc(1, sizeof(*posix));

	if (!posix)
		return -ENOMEM;

	int error =
		files_open(&posix->files, path, cluster_key, min(file_limit / 4, CACHED_FILES_MAX));

	if (error) {
		free(posix);
		return error;
	}
	posix->backend = (struct backend){
		.start_thread = start_thread,
		.run = run,
		.close = close_open,
		.tidy = tidy,
		.vitals = &posix->vitals,
		.measure = measure,
	};
	posix->changes_identity = geteuid() == 0;
	*backend = &posix->backend;
	return 0;
}

void posix_backend_set_read_only(struct backend *backend, bool is_read_only)
{
	posix_of(backend)->is_read_only = is_read_only;
}

void posix_backend_close(struct backend *backend)
{
	files_close(&posix_of(backend)->files);
	free(posix_of(backend));
}

int posix_descriptor(const void *open)
{
	return ((const struct posix_open *)open)->fd;
}

/*
 * A FUSE file system that is one file. One thread takes the kernel's reads, runs the session, and
 * answers each read once its blocks are here. Reads change nothing, so when a session breaks, those
 * that wait are simply asked of the next server.
 */
#define FUSE_USE_VERSION 314

#include <errno.h>
#include <fcntl.h>
#include <fuse_lowlevel.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/sysmacros.h>
#include <utlist.h>

#include "core/clock.h"
#include "core/setup/log.h"
#include "rofs/node/initiator.h"
#include "rofs/node/tools.h"

#define RETRY_MS 200
#define IDLE_MS 1000
#define FOR_EVER 1e9

struct read {
	fuse_req_t request;
	uint64_t offset;
	size_t length;
	bool is_new;
	struct read *prev, *next;
};

struct fuse_source {
	struct source source;
	struct initiator initiator;
	struct fuse_session *session;
	pthread_t thread;
	bool has_thread, is_shown;
	struct read *reads; /* oldest first */
	uint64_t lost_at;   /* when the servers stopped being of use; 0 while they are */
};

static struct fuse_source *own(struct source *source)
{
	return container_of(source, struct fuse_source, source);
}

static const struct host *server_of(const struct fuse_source *self)
{
	return &self->initiator.plan->config->rofs.service.servers.hosts[self->initiator.server];
}

static void on_init(void *context UNUSED, struct fuse_conn_info *connection)
{
	connection->want &= ~(FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_SPLICE_READ);
	connection->max_write = CACHE_READ_MAX; /* which bounds reads too */
	connection->max_background = 32;
	connection->congestion_threshold = 32;
}

static void on_getattr(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file UNUSED)
{
	const struct fuse_source *self = fuse_req_userdata(request);
	struct stat status = {
		.st_ino = inode,
		.st_mode = S_IFREG | 0400,
		.st_nlink = 1,
		.st_uid = geteuid(),
		.st_gid = getegid(),
		.st_size = self->initiator.plan->access.image.size,
	};

	fuse_reply_attr(request, &status, FOR_EVER);
}

/* A flush would have a holder that is being killed wait for itself. */
static void on_open(fuse_req_t request, fuse_ino_t inode UNUSED, struct fuse_file_info *file)
{
	file->keep_cache = true;
	file->noflush = true;
	fuse_reply_open(request, file);
}

static void on_read(fuse_req_t request, fuse_ino_t inode UNUSED, size_t length, off_t offset,
		    struct fuse_file_info *file UNUSED)
{
	struct fuse_source *self = fuse_req_userdata(request);
	off_t size = self->initiator.plan->access.image.size;
	struct read *read =
		offset < size && length && length <= CACHE_READ_MAX ? malloc(sizeof(*read)) : NULL;

	if (read) {
		*read = (struct read){request, (uint64_t)offset,
				      min(length, (size_t)(size - offset)), .is_new = true};
		DL_APPEND(self->reads, read);
	} else if (offset >= size || !length) {
		fuse_reply_buf(request, NULL, 0);
	} else {
		fuse_reply_err(request, EIO);
	}
}

static void finish(struct fuse_source *self, struct read *read)
{
	DL_DELETE(self->reads, read);
	free(read);
}

static void answer_reads(struct fuse_source *self)
{
	struct cache *cache = self->initiator.cache;
	struct iovec parts[CACHE_RUN + 1];

	cache_start_round(cache);
	for (struct read *read = self->reads, *next; read; read = next) {
		int count = cache_find(cache, read->offset, read->length, parts);

		next = read->next;
		if (read->is_new)
			cache_read_ahead(cache, read->offset, read->length);
		read->is_new = false;
		if (!count)
			continue;
		fuse_reply_iov(read->request, parts, count);
		cache_served(cache, read->offset, read->length);
		finish(self, read);
		self->lost_at = 0;
	}
	if (!self->reads)
		self->lost_at = 0;
}

static void fail_reads(struct fuse_source *self)
{
	for (struct read *read = self->reads, *next; read; read = next) {
		next = read->next;
		fuse_reply_err(read->request, EIO);
		finish(self, read);
	}
}

static void give_up_if_late(struct fuse_source *self)
{
	unsigned patience = self->initiator.plan->config->rofs.patience;

	if (clock_now() - self->lost_at > patience * NS_PER_SECOND)
		fail_reads(self);
}

/* Even an idle mount keeps a session, which is what keeps its version from being removed. */
static void tend_session(struct fuse_source *self, short events)
{
	struct initiator *initiator = &self->initiator;
	const char *point = initiator->plan->mount.point.text;

	if (initiator->iscsi && !initiator_serve(initiator, events)) {
		log_warning("%s has lost %s", point, host_label(server_of(self)).text);
		initiator_disconnect(initiator, false);
		cache_clear(initiator->cache);
		self->lost_at = self->lost_at ?: clock_now();
		give_up_if_late(self);
	}
	if (initiator->iscsi)
		return;
	if (initiator_connect(initiator, NULL))
		give_up_if_late(self);
	else
		log_info("%s goes on with %s", point, host_label(server_of(self)).text);
}

/* False once the file system is gone. */
static bool take_requests(struct fuse_source *self, struct fuse_buf *buffer)
{
	int size;

	while ((size = fuse_session_receive_buf(self->session, buffer)) > 0)
		fuse_session_process_buf(self->session, buffer);
	return size == -EAGAIN || size == -EINTR;
}

static void *run(void *context)
{
	struct fuse_source *self = context;
	struct initiator *initiator = &self->initiator;
	struct fuse_buf buffer = {0};

	for (bool is_clear = true;;) {
		struct pollfd watches[] = {
			{initiator->stop, POLLIN, 0},
			{fuse_session_fd(self->session), POLLIN, 0},
			initiator_watch(initiator),
		};
		bool is_idle = initiator->iscsi && !self->reads && !initiator->in_flight;
		int ready = poll(watches, ARRAY_SIZE(watches),
				 !is_idle   ? RETRY_MS
				 : is_clear ? -1
					    : IDLE_MS);

		if (watches[0].revents || (watches[1].revents && !take_requests(self, &buffer)))
			break;
		is_clear = is_idle && !ready;
		if (is_clear)
			cache_clear(initiator->cache);
		tend_session(self, watches[2].revents);
		if (initiator->iscsi)
			answer_reads(self);
	}
	fail_reads(self);
	free(buffer.mem);
	eventfd_write(self->source.ended, 1);
	return NULL;
}

static void hide(struct source *source)
{
	if (own(source)->is_shown && !detach(source->path.text, true, NULL))
		own(source)->is_shown = false;
	unlink(source->path.text);
}

static void report(struct source *source, json_t *into)
{
	const struct fuse_source *self = own(source);

	json_object_update_new(into, json_pack("{s:s, s:s, s:I, s:I}", "initiator", "fuse",
					       "server", host_label(server_of(self)).text,
					       "requests", (json_int_t)self->initiator.requests,
					       "read_bytes", (json_int_t)self->initiator.bytes));
}

static void close_source(struct source *source)
{
	struct fuse_source *self = own(source);

	hide(source);
	eventfd_write(self->initiator.stop, 1);
	if (self->has_thread)
		pthread_join(self->thread, NULL);
	if (self->session) {
		fuse_session_unmount(self->session);
		fuse_session_destroy(self->session);
	}
	initiator_disconnect(&self->initiator, true);
	cache_free(self->initiator.cache);
	close_at_exit(&self->initiator.stop);
	close_at_exit(&source->ended);
	free(self);
}

static int show(struct fuse_source *self, struct problem *problem)
{
	static const struct fuse_lowlevel_ops operations = {
		.init = on_init,
		.getattr = on_getattr,
		.open = on_open,
		.read = on_read,
	};
	char *words[] = {"rofs", "-oro,nosuid,nodev,fsname=rofs,subtype=rofs-image", NULL};
	struct fuse_args arguments = FUSE_ARGS_INIT(2, words);
	const char *path = self->source.path.text;

	if (access("/dev/fuse", R_OK | W_OK))
		return problem_set(problem, -errno,
				   "cannot use /dev/fuse: %m; load fuse, and open it to users");
	self->session = fuse_session_new(&arguments, &operations, sizeof(operations), self);
	fuse_opt_free_args(&arguments);
	self->is_shown = self->session && !mknod(path, S_IFREG | 0600, 0) &&
			 !fuse_session_mount(self->session, path);
	if (!self->is_shown)
		return problem_set(problem, -EIO, "cannot mount a FUSE file on %s; check fuse3",
				   path);
	fcntl(fuse_session_fd(self->session), F_SETFL, O_NONBLOCK);
	self->has_thread = !pthread_create(&self->thread, NULL, run, self);
	return self->has_thread ? 0 : problem_set(problem, -EAGAIN, "cannot start a thread");
}

/* Only root may. Larger requests mean fewer wake-ups. */
static void widen_kernel_read_ahead(const char *path)
{
	struct stat status;

	if (stat(path, &status))
		return;
	struct path setting = path_format("/sys/class/bdi/%u:%u/read_ahead_kb",
					  major(status.st_dev), minor(status.st_dev));
	AUTO_CLOSE int file = open(setting.text, O_WRONLY | O_CLOEXEC);

	if (file >= 0)
		dprintf(file, "%zu", CACHE_READ_MAX / KIB);
}

int fuse_source_open(const struct plan *plan, struct source **source, struct problem *problem)
{
	struct fuse_source *self = malloc(sizeof(*self));

	if (!self)
		return problem_set(problem, -ENOMEM, "out of memory");
	*self = (struct fuse_source){
		.source = {path_format("%s.%d", plan->mount.stem.text, getpid()),
			   eventfd(0, EFD_CLOEXEC), hide, report, close_source},
		.initiator = {plan,
			      cache_new((uint64_t)plan->access.image.size,
					plan->config->rofs.service.read_ahead, initiator_fetch,
					&self->initiator),
			      eventfd(0, EFD_CLOEXEC), .server = plan->home},
	};

	int error = !self->initiator.cache || self->initiator.stop < 0 || self->source.ended < 0
			    ? problem_set(problem, -ENOMEM, "out of memory")
			    : initiator_connect(&self->initiator, problem) ?: show(self, problem);

	if (error) {
		close_source(&self->source);
		return error;
	}
	widen_kernel_read_ahead(self->source.path.text);
	*source = &self->source;
	return 0;
}

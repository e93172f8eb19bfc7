/* A mount's life: what it agrees with the kernel, its upkeep, and its end. */
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <sys/sysmacros.h>

#include "core/setup/log.h"
#include "lwfs/fuse/board.h"
#include "lwfs/fuse/control.h"
#include "lwfs/fuse/guard.h"
#include "lwfs/fuse/loop.h"
#include "lwfs/fuse/moves.h"
#include "lwfs/fuse/operations.h"
#include "lwfs/fuse/parting.h"
#include "lwfs/fuse/routing.h"
#include "lwfs/fuse/stages.h"

#define TIDY_PERIOD (250 * NS_PER_MS)
#define INIT_PATIENCE (30 * NS_PER_SECOND)

/* The kernel has one limit for all jobs, which one that is throttled must not use up. */
#define BACKGROUND_REQUESTS 4096

/* Linux 6.6 and later can map a file that was opened for direct I/O. */
#define INIT_DIRECT_IO_ALLOW_MMAP (UINT64_C(1) << 36)

static void on_init(void *context, struct fuse_conn_info *connection)
{
	struct mount *mount = context;

	connection->want |= connection->capable & (FUSE_CAP_POSIX_ACL | FUSE_CAP_DONT_MASK);
	connection->want &= ~(FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_IOCTL_DIR | FUSE_CAP_ASYNC_DIO);
	connection->max_write = IO_MAX;
	connection->max_background = BACKGROUND_REQUESTS;
	connection->congestion_threshold = BACKGROUND_REQUESTS;
	mount->answering_init = true;
}

static const struct fuse_lowlevel_ops operations = {
	.init = on_init,
	.lookup = on_lookup,
	.forget = on_forget,
	.forget_multi = on_forget_multi,
	.getattr = on_getattr,
	.setattr = on_setattr,
	.readlink = on_readlink,
	.mknod = on_mknod,
	.mkdir = on_mkdir,
	.unlink = on_unlink,
	.rmdir = on_rmdir,
	.symlink = on_symlink,
	.rename = on_rename,
	.link = on_link,
	.open = on_open,
	.create = on_create,
	.read = on_read,
	.write = on_write,
	.flush = on_flush,
	.release = on_release,
	.fsync = on_fsync,
	.opendir = on_open,
	.readdir = on_readdir,
	.readdirplus = on_readdirplus,
	.releasedir = on_release,
	.fsyncdir = on_fsync,
	.statfs = on_statfs,
	.setxattr = on_setxattr,
	.getxattr = on_getxattr,
	.listxattr = on_listxattr,
	.removexattr = on_removexattr,
	.getlk = on_getlk,
	.setlk = on_setlk,
	.flock = on_flock,
	.ioctl = on_ioctl,
	.fallocate = on_fallocate,
	.copy_file_range = on_copy_file_range,
	.lseek = on_lseek,
};

static ssize_t read_device(UNUSED int libfuse_fd, void *buffer, size_t size, void *context)
{
	struct mount *mount = context;
	ssize_t got = read(loop_device(mount), buffer, size);
	const struct fuse_in_header *header = buffer;

	if (got > 0 && header->opcode == FUSE_INIT) {
		const struct fuse_init_in *offer = (const struct fuse_init_in *)(header + 1);

		mount->offered = offer->flags;
		if (offer->flags & FUSE_INIT_EXT)
			mount->offered |= (uint64_t)offer->flags2 << 32;
	}
	return got;
}

/*
 * libfuse 3.14 can't ask for these. The server clears set-id bits, as its own kernel does, which
 * spares a request before every write.
 */
static void amend_init(struct mount *mount, struct fuse_init_out *terms)
{
	uint64_t flags = FUSE_HANDLE_KILLPRIV_V2;

	if (!mount->settings.strict)
		flags |= INIT_DIRECT_IO_ALLOW_MMAP;
	flags &= mount->offered;
	terms->flags |= (uint32_t)flags | (mount->offered & FUSE_PARALLEL_DIROPS);
	terms->flags2 |= (uint32_t)(flags >> 32);
}

static ssize_t answer_init(struct mount *mount, int fd, const struct iovec *parts, int count)
{
	mount->answering_init = false;
	if (count == 2 && parts[1].iov_len == sizeof(struct fuse_init_out))
		amend_init(mount, parts[1].iov_base);

	ssize_t written = writev(fd, parts, count);

	if (written > 0 && count == 2)
		sem_post(&mount->initialized);
	return written;
}

static ssize_t notify(struct mount *mount, int fd, const struct iovec *parts, int count)
{
	mount->notifying++;

	ssize_t written = mount->is_ending ? 0 : writev(fd, parts, count);

	mount->notifying--;
	return written;
}

static ssize_t write_device(UNUSED int libfuse_fd, struct iovec *parts, int count, void *context)
{
	struct mount *mount = context;
	const struct fuse_out_header *header = parts[0].iov_base;
	int fd = loop_device(mount);

	if (!header->unique)
		return notify(mount, fd, parts, count);
	if (mount->answering_init)
		return answer_init(mount, fd, parts, count);

	/* The program's next request may come before this call returns. */
	if (header->len < PAYLOAD_SPLICE_MIN)
		loop_will_answer(mount, header->unique);
	return writev(fd, parts, count);
}

/* libfuse's own words become the cause in our message. */
static struct problem fuse_complaint;

static PRINTF_LIKE(2, 0) void hear_fuse(UNUSED enum fuse_log_level level, const char *format,
					va_list arguments)
{
	vsnprintf(fuse_complaint.text, sizeof(fuse_complaint.text), format, arguments);
	fuse_complaint.text[strcspn(fuse_complaint.text, "\n")] = '\0';
}

static int add_option(char **options, const char *name, const char *value)
{
	AUTO_FREE char *option = NULL;

	if (asprintf(&option, "%s=%s", name, value) < 0) {
		option = NULL;
		return -1;
	}
	return fuse_opt_add_opt_escaped(options, option);
}

static struct fuse_session *new_session(struct mount *mount)
{
	const struct mount_settings *settings = &mount->settings;
	struct fuse_args arguments = FUSE_ARGS_INIT(0, NULL);
	struct fuse_session *session = NULL;
	AUTO_FREE char *options = NULL;

	if (!fuse_opt_add_opt(&options, "default_permissions") &&
	    !(geteuid() == 0 && fuse_opt_add_opt(&options, "allow_other")) &&
	    !(settings->kernel_options && fuse_opt_add_opt(&options, settings->kernel_options)) &&
	    !add_option(&options, "subtype", settings->type) &&
	    !add_option(&options, "fsname", settings->source) &&
	    !fuse_opt_add_arg(&arguments, "") && !fuse_opt_add_arg(&arguments, "-o") &&
	    !fuse_opt_add_arg(&arguments, options))
		session = fuse_session_new(&arguments, &operations, sizeof(operations), mount);
	fuse_opt_free_args(&arguments);
	return session;
}

/* Only root may raise it above the kernel's 128 KiB. */
static void set_read_ahead(const struct mount *mount)
{
	char path[64];

	snprintf(path, sizeof(path), "/sys/class/bdi/%u:%u/read_ahead_kb", major(mount->device),
		 minor(mount->device));

	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);

	if (fd >= 0)
		dprintf(fd, "%ju", (uintmax_t)(mount->settings.read_ahead / KIB));
}

/* It makes no request of its own mount: if it were killed meanwhile, it would wait for ever. */
static int start_serving(struct mount *mount)
{
	static const struct fuse_custom_io device = {.writev = write_device, .read = read_device};
	const char *point = mount->settings.point;
	struct waiter waiter = waiter_for(INIT_PATIENCE);
	struct statx status = {0};
	int error =
		fuse_session_custom_io(mount->session, &device, fuse_session_fd(mount->session));

	error = error ?: loop_start(mount) ?: wait_for_semaphore(&mount->initialized, &waiter);
	if (!error && statx(AT_FDCWD, point, AT_STATX_DONT_SYNC, 0, &status) < 0)
		error = -errno;
	if (error)
		return error;
	mount->device = makedev(status.stx_dev_major, status.stx_dev_minor);
	mount->guard = guard_start(mount->device);
	set_read_ahead(mount);
	return 0;
}

static void unmount(struct mount *mount)
{
	loop_close_device(mount);
	fuse_session_unmount(mount->session);
}

int mount_start(struct mount *mount, struct problem *problem)
{
	const char *point = mount->settings.point;
	sigset_t ended;

	sigemptyset(&ended);
	sigaddset(&ended, LOOP_ENDED);
	pthread_sigmask(SIG_BLOCK, &ended, NULL);
	sem_init(&mount->initialized, 0, 0);
	pthread_mutex_init(&mount->unlocking, NULL);
	pthread_cond_init(&mount->unlocked, NULL);

	int error = board_create(mount) ?: nodes_create(mount) ?: stages_create(mount);

	error = error ?: routing_create(mount) ?: moves_start(mount) ?: users_create(mount);
	error = error ?: control_start(mount);
	if (error)
		return problem_set(problem, error, "can't start: %s", strerror(-error));
	fuse_set_log_func(hear_fuse);
	mount->session = new_session(mount);
	if (!mount->session || fuse_session_mount(mount->session, point))
		return problem_set(problem, -EIO,
				   "can't mount on %s (%s); check the options, and that you may "
				   "use /dev/fuse and write to that directory",
				   point, fuse_complaint.text[0] ? fuse_complaint.text : "refused");
	error = start_serving(mount);
	if (!error)
		return 0;
	unmount(mount);
	return problem_set(problem, error, "the mount on %s does not work: %s", point,
			   strerror(-error));
}

/* There may be no guard (see guard.h), so the requests that notifications await must fail. */
static void finish_notifying(struct mount *mount)
{
	struct waiter waiter = waiter_for(PARTING_PATIENCE);

	mount->is_ending = true;
	while (mount->notifying && wait_for_time(NS_PER_MS, &waiter) == 0)
		;
}

void mount_serve(struct mount *mount, void (*on_hangup)(void *context), void *context)
{
	const struct timespec period = {.tv_nsec = TIDY_PERIOD};
	sigset_t awaited;

	sigemptyset(&awaited);
	sigaddset(&awaited, SIGHUP);
	sigaddset(&awaited, SIGINT);
	sigaddset(&awaited, SIGTERM);
	sigaddset(&awaited, LOOP_ENDED);
	for (int got = 0;
	     got != SIGINT && got != SIGTERM && !fuse_session_exited(mount->session);) {
		stages_tidy(mount);
		usage_tidy();
		users_tidy(mount->users);
		got = sigtimedwait(&awaited, NULL, &period);
		if (got == SIGHUP)
			on_hangup(context);
	}
	parting_close_all(mount);
	finish_notifying(mount);
	unmount(mount);
	guard_stop(mount->guard);
	log_info("unmounted %s", mount->settings.point);
}

/* Calls that make, end or examine descriptors. On a mount, LIBIO only takes note of them. */
#include <stdarg.h>
#include <sys/file.h>
#include <sys/ioctl.h>

#include "core/guest.h"
#include "libio/loans.h"
#include "libio/usage.h"
#include "libio/wrap/data.h"
#include "libio/wrap/next.h"

void descriptor_flush(int fd)
{
	if (!descriptor_was_ours(fd))
		return;

	CALL(call);
	struct file *file = call.admitted ? file_recall(fd) : NULL;

	if (!file)
		return;
	stage_flush(&call, file);
	file_unlock(file);
}

bool descriptor_is_on_mount(int fd, uint32_t claim_flags)
{
	if (descriptor_is_foreign(fd))
		return false;
	descriptor_flush(fd);

	CALL(call);

	return call.admitted && file_claim(&call, fd, claim_flags) == 0;
}

void descriptor_refresh_size(int fd)
{
	int saved_errno = errno;
	struct statx status;

	syscall(SYS_statx, fd, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_SIZE, &status);
	errno = saved_errno;
}

static int forget(int fd)
{
	if (fd >= 0) {
		call_doubt_process();
		descriptors_forget((unsigned)fd, (unsigned)fd);
	}
	return fd;
}

static void leave_file(int fd)
{
	if (!descriptor_was_ours(fd))
		return;

	CALL(call);

	if (!call.admitted)
		return;

	struct file *file = file_recall(fd);

	if (file) {
		stage_flush(&call, file);
		lookahead_release(file);
		file_unlock(file);
	}
	file_leave_usage(file_last_seen(fd));
	file_end_loan(&call, file_last_seen(fd));
}

int descriptor_leave(int fd)
{
	int late_error = unmounted_leave(fd);

	leave_file(fd);
	forget(fd);
	return late_error;
}

int descriptor_opened(int fd, int flags)
{
	if (forget(fd) < 0 || (flags & O_ACCMODE) == O_WRONLY || (flags & (O_PATH | O_DIRECTORY)))
		return fd;

	CALL(call);

	if (call.admitted && (flags & O_APPEND))
		file_claim(&call, fd, 0);
	else if (call.admitted)
		file_introduce(&call, fd);
	return fd;
}

void descriptor_changed(int fd)
{
	if (descriptor_is_foreign(fd))
		return;
	descriptor_flush(fd);

	CALL(call);

	if (call.admitted)
		file_claim(&call, fd, CLAIM_AFRESH);
	else
		forget(fd);
}

/* The argument that follows `last`. One that the caller left out is junk that nobody looks at. */
#define OPTIONAL(type, last)                                                                       \
	({                                                                                         \
		va_list arguments;                                                                 \
		va_start(arguments, last);                                                         \
		type value = va_arg(arguments, type);                                              \
		va_end(arguments);                                                                 \
		value;                                                                             \
	})

#define OPENER(name, parameters, start, flags, given_mode, arguments)                              \
	WRAPPER(int, name, UNWRAP parameters)                                                      \
	{                                                                                          \
		mode_t rights = (given_mode);                                                      \
		ROUTE(route, start, path);                                                         \
		return OR_ELSE(UNMOUNTED(unmounted_open(&route, flags, rights)),                   \
			       descriptor_opened(NEXT(name)(UNWRAP arguments), flags));            \
	}

#define OPENERS(suffix)                                                                            \
	OPENER(open##suffix, (const char *path, int flags, ...), AT_FDCWD, flags,                  \
	       OPTIONAL(mode_t, flags), (route.path, flags, rights))                               \
	OPENER(openat##suffix, (int start, const char *path, int flags, ...), start, flags,        \
	       OPTIONAL(mode_t, flags), (start, route.path, flags, rights))                        \
	OPENER(__open##suffix##_2, (const char *path, int flags), AT_FDCWD, flags, 0,              \
	       (route.path, flags))                                                                \
	OPENER(__openat##suffix##_2, (int start, const char *path, int flags), start, flags, 0,    \
	       (start, route.path, flags))                                                         \
	OPENER(creat##suffix, (const char *path, mode_t mode), AT_FDCWD,                           \
	       O_WRONLY | O_CREAT | O_TRUNC, mode, (route.path, mode))

OPENERS()
OPENERS(64)

WRAPPER(int, close, int fd)
{
	int late_error = descriptor_leave(fd);
	int result = NEXT(close)(fd);

	forget(fd);
	if (fd >= GUEST_HIGH_FD && !call_is_under_way())
		unmounted_reconnect();
	return result ?: (int)posix_result(late_error);
}

static void leave_range(unsigned first, unsigned last)
{
	call_doubt_process();
	for (unsigned fd = first; fd <= min(last, descriptor_highest()); fd++)
		leave_file((int)fd);
	descriptors_forget(first, last);
}

WRAPPER(int, close_range, unsigned first, unsigned last, int flags)
{
	if (!flags)
		unmounted_leave_range(first, last);
	leave_range(first, last);

	int result = NEXT(close_range)(first, last, flags);

	unmounted_reconnect();
	return result;
}

WRAPPER(void, closefrom, int first)
{
	unmounted_leave_range((unsigned)max(first, 0), UINT_MAX);
	leave_range((unsigned)max(first, 0), UINT_MAX);
	NEXT(closefrom)(first);
	unmounted_reconnect();
}

WRAPPER(int, dup, int fd)
{
	return unmounted_copied(fd, forget(NEXT(dup)(fd)));
}

/* A shadow that has been left can't be taken back, so the call must be sure to replace it. */
static void make_way(int fd, int number)
{
	if (fd != number && (!has_volumes || fcntl(fd, F_GETFD) >= 0))
		descriptor_leave(number);
}

WRAPPER(int, dup2, int fd, int number)
{
	make_way(fd, number);
	return unmounted_copied(fd, forget(NEXT(dup2)(fd, number)));
}

WRAPPER(int, dup3, int fd, int number, int flags)
{
	if (!(flags & ~O_CLOEXEC))
		make_way(fd, number);
	return unmounted_copied(fd, forget(NEXT(dup3)(fd, number, flags)));
}

static int control(int (*real)(int, int, ...), int fd, int command, void *argument)
{
	if (command == F_SETLK || command == F_SETLKW || command == F_OFD_SETLK ||
	    command == F_OFD_SETLKW)
		descriptor_flush(fd);

	int result = UNMOUNTED(unmounted_fcntl(fd, command, argument));

	if (result != TO_KERNEL)
		return (int)posix_result(result);
	result = real(fd, command, argument);
	if (command == F_DUPFD || command == F_DUPFD_CLOEXEC)
		unmounted_copied(fd, forget(result));
	if (command == F_SETFL && result == 0)
		descriptor_changed(fd);
	return result;
}

#define CONTROLS(suffix)                                                                           \
	WRAPPER(int, fcntl##suffix, int fd, int command, ...)                                      \
	{                                                                                          \
		return control(NEXT(fcntl##suffix), fd, command, OPTIONAL(void *, command));       \
	}                                                                                          \
	WRAPPER(off_t, lseek##suffix, int fd, off_t offset, int whence)                            \
	{                                                                                          \
		if (whence != SEEK_SET && whence != SEEK_CUR)                                      \
			descriptor_flush(fd);                                                      \
		return OR_ELSE(UNMOUNTED(unmounted_seek(fd, offset, whence)),                      \
			       NEXT(lseek##suffix)(fd, offset, whence));                           \
	}

CONTROLS()
CONTROLS(64)

static int lock_from_here(int fd, int command, off_t length)
{
	struct flock range = {.l_type = command == F_ULOCK ? F_UNLCK : F_WRLCK,
			      .l_whence = SEEK_CUR,
			      .l_len = length};

	if (command == F_TEST) {
		range.l_type = F_RDLCK;
		return unmounted_lock(fd, F_GETLK, &range) ?: range.l_type == F_UNLCK ? 0 : -EACCES;
	}
	if (command != F_LOCK && command != F_TLOCK && command != F_ULOCK)
		return TO_KERNEL;
	return unmounted_lock(fd, command == F_LOCK ? F_SETLKW : F_SETLK, &range);
}

static void report_loan(int fd)
{
	if (!descriptor_was_ours(fd))
		return;

	CALL(call);

	if (call.admitted)
		file_report_loan(&call, file_last_seen(fd));
}

#define SYNC(name, data_only)                                                                      \
	WRAPPER(int, name, int fd)                                                                 \
	{                                                                                          \
		descriptor_flush(fd);                                                              \
		report_loan(fd);                                                                   \
		return OR_ELSE(UNMOUNTED(unmounted_sync(fd, data_only)), NEXT(name)(fd));          \
	}

SYNC(fsync, false)
SYNC(fdatasync, true)
AFTER_FLUSH(flock, (int fd, int operation), unmounted_flock(fd, operation), (fd, operation))

#define LARGE_FORMS(suffix)                                                                        \
	AFTER_FLUSH(lockf##suffix, (int fd, int command, off_t length),                            \
		    lock_from_here(fd, command, length), (fd, command, length))                    \
	AFTER_FLUSH(fstat##suffix, (int fd, struct stat##suffix *status),                          \
		    unmounted_fstat(fd, (void *)status), (fd, status))                             \
	AFTER_FLUSH(ftruncate##suffix, (int fd, off_t length), unmounted_resize(fd, length),       \
		    (fd, length))                                                                  \
	AFTER_FLUSH(fallocate##suffix, (int fd, int mode, off_t at, off_t length),                 \
		    unmounted_allocate(fd, mode, at, length), (fd, mode, at, length))              \
	WRAPPER(int, posix_fallocate##suffix, int fd, off_t at, off_t length)                      \
	{                                                                                          \
		descriptor_flush(fd);                                                              \
		int error = UNMOUNTED(unmounted_allocate(fd, 0, at, length));                      \
		return error == TO_KERNEL ? NEXT(posix_fallocate##suffix)(fd, at, length)          \
					  : -error;                                                \
	}

LARGE_FORMS()
LARGE_FORMS(64)

/* What the kernel would say of a shadow is not true of its file. */
WRAPPER(int, ioctl, int fd, unsigned long request, ...)
{
	void *argument = OPTIONAL(void *, request);

	if (request != FIOCLEX && request != FIONCLEX && request != FIONBIO && unmounted_owns(fd))
		return (int)posix_result(-ENOTTY);
	return NEXT(ioctl)(fd, request, argument);
}

/* Calls that make, end or examine descriptors. The kernel does them all, and LIBIO takes note. */
#include <stdarg.h>
#include <sys/file.h>
#include <sys/time.h>

#include "libio/loans.h"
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

void descriptor_leave(int fd)
{
	if (descriptor_was_ours(fd)) {
		CALL(call);
		struct file *file = call.admitted ? file_recall(fd) : NULL;

		if (file) {
			stage_flush(&call, file);
			lookahead_release(file);
			file_unlock(file);
		}
		if (call.admitted)
			file_end_loan(&call, file_last_seen(fd));
	}
	forget(fd);
}

/* Until it is claimed, an open that can read keeps every other process from going around. */
int descriptor_opened(int fd, int flags)
{
	if (forget(fd) < 0 || (flags & O_ACCMODE) == O_WRONLY || (flags & (O_PATH | O_DIRECTORY)))
		return fd;

	CALL(call);

	if (call.admitted)
		file_claim(&call, fd, 0);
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

#define OPENERS(suffix)                                                                            \
	WRAPPER(int, open##suffix, const char *path, int flags, ...)                               \
	{                                                                                          \
		mode_t mode = OPTIONAL(mode_t, flags);                                             \
		return descriptor_opened(NEXT(open##suffix)(path, flags, mode), flags);            \
	}                                                                                          \
	WRAPPER(int, openat##suffix, int start, const char *path, int flags, ...)                  \
	{                                                                                          \
		mode_t mode = OPTIONAL(mode_t, flags);                                             \
		return descriptor_opened(NEXT(openat##suffix)(start, path, flags, mode), flags);   \
	}                                                                                          \
	WRAPPER(int, __open##suffix##_2, const char *path, int flags)                              \
	{                                                                                          \
		return descriptor_opened(NEXT(__open##suffix##_2)(path, flags), flags);            \
	}                                                                                          \
	WRAPPER(int, __openat##suffix##_2, int start, const char *path, int flags)                 \
	{                                                                                          \
		return descriptor_opened(NEXT(__openat##suffix##_2)(start, path, flags), flags);   \
	}                                                                                          \
	WRAPPER(int, creat##suffix, const char *path, mode_t mode)                                 \
	{                                                                                          \
		return forget(NEXT(creat##suffix)(path, mode));                                    \
	}                                                                                          \
	WRAPPER(int, mkstemp##suffix, char *name)                                                  \
	{                                                                                          \
		return descriptor_opened(NEXT(mkstemp##suffix)(name), O_RDWR);                     \
	}                                                                                          \
	WRAPPER(int, mkostemp##suffix, char *name, int flags)                                      \
	{                                                                                          \
		return descriptor_opened(NEXT(mkostemp##suffix)(name, flags), O_RDWR);             \
	}

OPENERS()
OPENERS(64)

WRAPPER(int, close, int fd)
{
	descriptor_leave(fd);

	int result = NEXT(close)(fd);

	forget(fd);
	return result;
}

static void leave_range(unsigned first, unsigned last)
{
	{
		CALL(call);

		if (call.admitted)
			stages_flush_all(&call);
	}
	call_doubt_process();
	descriptors_forget(first, last);
}

WRAPPER(int, close_range, unsigned first, unsigned last, int flags)
{
	leave_range(first, last);
	return NEXT(close_range)(first, last, flags);
}

WRAPPER(void, closefrom, int first)
{
	leave_range((unsigned)max(first, 0), UINT_MAX);
	NEXT(closefrom)(first);
}

WRAPPER(int, dup, int fd)
{
	return forget(NEXT(dup)(fd));
}

WRAPPER(int, dup2, int fd, int number)
{
	descriptor_leave(number);
	return forget(NEXT(dup2)(fd, number));
}

WRAPPER(int, dup3, int fd, int number, int flags)
{
	descriptor_leave(number);
	return forget(NEXT(dup3)(fd, number, flags));
}

static int control(int (*real)(int, int, ...), int fd, int command, void *argument)
{
	if (command == F_SETLK || command == F_SETLKW || command == F_OFD_SETLK ||
	    command == F_OFD_SETLKW)
		descriptor_flush(fd);

	int result = real(fd, command, argument);

	if (command == F_DUPFD || command == F_DUPFD_CLOEXEC)
		forget(result);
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
		return NEXT(lseek##suffix)(fd, offset, whence);                                    \
	}

CONTROLS()
CONTROLS(64)

#define AFTER_FLUSH(name, parameters, arguments)                                                   \
	WRAPPER(int, name, UNWRAP parameters)                                                      \
	{                                                                                          \
		descriptor_flush(fd);                                                              \
		return NEXT(name)(UNWRAP arguments);                                               \
	}

AFTER_FLUSH(fsync, (int fd), (fd))
AFTER_FLUSH(fdatasync, (int fd), (fd))
AFTER_FLUSH(flock, (int fd, int operation), (fd, operation))
AFTER_FLUSH(lockf, (int fd, int command, off_t length), (fd, command, length))
AFTER_FLUSH(lockf64, (int fd, int command, off_t length), (fd, command, length))
AFTER_FLUSH(fstat, (int fd, struct stat *status), (fd, status))
AFTER_FLUSH(fstat64, (int fd, struct stat64 *status), (fd, status))
AFTER_FLUSH(fchmod, (int fd, mode_t mode), (fd, mode))
AFTER_FLUSH(fchown, (int fd, uid_t uid, gid_t gid), (fd, uid, gid))
AFTER_FLUSH(futimens, (int fd, const struct timespec times[2]), (fd, times))
AFTER_FLUSH(futimes, (int fd, const struct timeval times[2]), (fd, times))
AFTER_FLUSH(ftruncate, (int fd, off_t length), (fd, length))
AFTER_FLUSH(ftruncate64, (int fd, off_t length), (fd, length))
AFTER_FLUSH(fallocate, (int fd, int mode, off_t at, off_t length), (fd, mode, at, length))
AFTER_FLUSH(fallocate64, (int fd, int mode, off_t at, off_t length), (fd, mode, at, length))
AFTER_FLUSH(posix_fallocate, (int fd, off_t at, off_t length), (fd, at, length))
AFTER_FLUSH(posix_fallocate64, (int fd, off_t at, off_t length), (fd, at, length))

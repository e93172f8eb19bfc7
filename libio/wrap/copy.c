/* Calls in which the kernel itself would move a file's bytes: mmap, and copies between files. */
#include <sys/sendfile.h>

#include "core/pages.h"
#include "libio/wrap/data.h"
#include "libio/wrap/next.h"

#define RELAY_CHUNK (256 * KIB)
#define RELAY_MAX (1024 * MIB)

/* An allocator may call this before LIBIO has started, and dlsym would call the allocator. */
#define MAPPER(name)                                                                               \
	WRAPPER(void *, name, void *place, size_t size, int access, int flags, int fd, off_t at)   \
	{                                                                                          \
		if (!next_##name.function)                                                         \
			return (void *)syscall(SYS_mmap, place, size, access, flags, fd, at);      \
		intptr_t copy =                                                                    \
			flags & MAP_ANONYMOUS                                                      \
				? TO_KERNEL                                                        \
				: UNMOUNTED(unmounted_map(place, size, access, flags, fd, at));    \
		if (copy != TO_KERNEL)                                                             \
			return (void *)posix_result(copy);                                         \
		if (!(flags & MAP_ANONYMOUS) && descriptor_is_on_mount(fd, CLAIM_MAPPING))         \
			descriptor_refresh_size(fd);                                               \
		return NEXT(name)(place, size, access, flags, fd, at);                             \
	}

MAPPER(mmap)
MAPPER(mmap64)

struct copy {
	int from, to;
	off_t *from_offset, *to_offset; /* NULL for the descriptor's own */
	size_t length;
};

static ssize_t relay_chunks(const struct copy *copy, off_t start, char *buffer, size_t room)
{
	size_t done = 0;

	while (done < min(copy->length, RELAY_MAX)) {
		ssize_t got = pread(copy->from, buffer, min(copy->length - done, room),
				    start + (off_t)done);
		ssize_t put = got;

		if (got > 0 && copy->to_offset)
			put = pwrite(copy->to, buffer, (size_t)got, *copy->to_offset + (off_t)done);
		else if (got > 0)
			put = write(copy->to, buffer, (size_t)got);
		if (put <= 0)
			return done || !put ? (ssize_t)done : -errno;
		done += (size_t)put;
		if (put < got)
			break;
	}
	return (ssize_t)done;
}

static off_t start_of(int fd, const off_t *offset)
{
	return offset ? *offset : lseek(fd, 0, SEEK_CUR);
}

static void advance(int fd, off_t *offset, off_t start, ssize_t done)
{
	if (offset)
		*offset += done;
	else
		lseek(fd, start + done, SEEK_SET);
}

/* Reads and writes, so that the side that is on a mount goes around the kernel. */
static ssize_t relay(const struct copy *copy)
{
	size_t room = min(copy->length, RELAY_CHUNK);
	off_t start = start_of(copy->from, copy->from_offset);
	char *buffer = start < 0 ? NULL : pages_alloc(room);

	if (!buffer)
		return TO_KERNEL;

	ssize_t done = relay_chunks(copy, start, buffer, room);

	pages_free(buffer, room);
	if (done <= 0)
		return done;
	advance(copy->from, copy->from_offset, start, done);
	if (copy->to_offset)
		*copy->to_offset += done;
	return done;
}

static ssize_t copy_at_server(const struct copy *copy)
{
	off_t from = start_of(copy->from, copy->from_offset);
	off_t to = start_of(copy->to, copy->to_offset);
	ssize_t done = unmounted_copy(copy->from, from, copy->to, to, copy->length);

	if (done > 0) {
		advance(copy->from, copy->from_offset, from, done);
		advance(copy->to, copy->to_offset, to, done);
	}
	return done;
}

/* One side or both are on a volume, so the kernel can do none of it. */
static ssize_t copy_without_kernel(struct copy copy, bool is_sendfile)
{
	int flags = fcntl(copy.to, F_GETFL);
	struct stat from, to;

	if (flags < 0 || fstat(copy.from, &from) < 0 || fstat(copy.to, &to) < 0)
		return -errno;
	if ((flags & O_ACCMODE) == O_RDONLY || ((flags & O_APPEND) && !is_sendfile))
		return -EBADF;
	if (!S_ISREG(from.st_mode) || (is_sendfile ? flags & O_APPEND : !S_ISREG(to.st_mode)))
		return -EINVAL;
	if (!copy.length)
		return 0;
	if (S_ISFIFO(to.st_mode)) /* its reader may be the caller */
		copy.length = min(copy.length, (size_t)max(fcntl(copy.to, F_GETPIPE_SZ), PIPE_BUF));

	ssize_t done = is_sendfile || from.st_dev != to.st_dev ? TO_KERNEL : copy_at_server(&copy);

	done = done == TO_KERNEL ? relay(&copy) : done;
	return done == TO_KERNEL ? -EINVAL : done;
}

/* Within one mount, copy_file_range has the server do the copying. */
static bool should_relay(const struct copy *copy, bool is_sendfile)
{
	long flags = KERNEL(fcntl, copy->to, F_GETFL);
	struct statx from, to;

	if (flags < 0 || (flags & O_APPEND) || (flags & O_ACCMODE) == O_RDONLY ||
	    kernel_glance(copy->from, "", &from) || kernel_glance(copy->to, "", &to) ||
	    !S_ISREG(from.stx_mode))
		return false;
	/* Into a pipe the kernel sends only what fits, and its reader may be the caller. */
	return (is_sendfile && !S_ISFIFO(to.stx_mode)) ||
	       (S_ISREG(to.stx_mode) && device_of(&from) != device_of(&to));
}

static ssize_t attempt_copy(const struct copy *copy, bool is_sendfile)
{
	if (unmounted_owns(copy->from) || unmounted_owns(copy->to))
		return copy_without_kernel(*copy, is_sendfile);

	bool reads_mount = descriptor_was_ours(copy->from) || descriptor_is_on_mount(copy->from, 0);

	if (!reads_mount && !descriptor_was_ours(copy->to) && !descriptor_is_on_mount(copy->to, 0))
		return TO_KERNEL;

	ssize_t result = should_relay(copy, is_sendfile) ? relay(copy) : TO_KERNEL;

	if (result != TO_KERNEL)
		return result;
	descriptor_flush(copy->from);
	descriptor_flush(copy->to);
	if (reads_mount)
		descriptor_refresh_size(copy->from);
	return TO_KERNEL;
}

WRAPPER(ssize_t, copy_file_range, int from, off_t *from_offset, int to, off_t *to_offset,
	size_t length, unsigned flags)
{
	struct copy copy = {from, to, from_offset, to_offset, length};

	return OR_ELSE(flags ? TO_KERNEL : attempt_copy(&copy, false),
		       NEXT(copy_file_range)(from, from_offset, to, to_offset, length, flags));
}

#define SENDER(name)                                                                               \
	WRAPPER(ssize_t, name, int to, int from, off_t *offset, size_t length)                     \
	{                                                                                          \
		struct copy copy = {from, to, offset, NULL, length};                               \
		return OR_ELSE(attempt_copy(&copy, true), NEXT(name)(to, from, offset, length));   \
	}

SENDER(sendfile)
SENDER(sendfile64)

WRAPPER(ssize_t, splice, int from, off_t *from_offset, int to, off_t *to_offset, size_t length,
	unsigned flags)
{
	if (unmounted_owns(from) || unmounted_owns(to))
		return posix_result(-EINVAL);
	if (descriptor_is_on_mount(from, 0))
		descriptor_refresh_size(from);
	return NEXT(splice)(from, from_offset, to, to_offset, length, flags);
}

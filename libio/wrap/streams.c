/*
 * Making streams. libc would not accept a shadow for the mode that the program asks for, so it
 * opens /dev/null in that mode, and the shadow takes that descriptor's place.
 */
#include <stdarg.h>
#include <stdio.h>

#include "libio/unmounted/texts.h"
#include "libio/wrap/data.h"
#include "libio/wrap/routes.h"

#define NOTHING "/dev/null"

/* libc would take 8 KiB, whatever st_blksize says, and each buffer costs a round trip. */
#define BUFFER_SIZE (64 * KIB)

/* In _flags: the buffer is the program's, so libc must not free it. */
#define STREAM_HAS_USERS_BUFFER 1

static int open_for_stream(struct route *route, const char *text, struct stream_mode *mode)
{
	if (!*text || !strchr("rwa", *text))
		return TO_KERNEL;
	*mode = stream_mode_read(text);

	int fd = unmounted_open(route, mode->flags, 0666);

	if (fd >= 0 && (mode->flags & (O_APPEND | O_ACCMODE)) == (O_APPEND | O_WRONLY))
		unmounted_seek(fd, 0, SEEK_END);
	return fd;
}

/* `stream` is on /dev/null, or NULL. */
static FILE *move_to(FILE *stream, int fd)
{
	if (!stream)
		return NULL;

	char *buffer = malloc(BUFFER_SIZE);

	if (buffer && setvbuf(stream, buffer, _IOFBF, BUFFER_SIZE) == 0)
		stream->_flags &= ~STREAM_HAS_USERS_BUFFER;
	else
		free(buffer);
	close(stream->_fileno);
	stream->_fileno = fd;
	return stream;
}

static void close_keeping_errno(int fd)
{
	int saved_errno = errno;

	close(fd);
	errno = saved_errno;
}

static FILE *opened(FILE *stream, const char *mode)
{
	if (stream)
		descriptor_opened(stream->_fileno, stream_mode_read(mode).flags);
	return stream;
}

static FILE *open_stream(FILE *(*real)(const char *, const char *), const char *path,
			 const char *text)
{
	ROUTE(route, AT_FDCWD, path);
	struct stream_mode mode;
	int fd = UNMOUNTED(open_for_stream(&route, text, &mode));

	if (fd < 0)
		return fd == TO_KERNEL ? opened(real(route.path, text), text) : fail_with(fd);

	FILE *stream = move_to(real(NOTHING, mode.text), fd);

	if (!stream)
		close_keeping_errno(fd);
	return stream;
}

/* The stream keeps its number, and is closed even if the new file can't be opened. */
static FILE *reopen_stream(FILE *(*real)(const char *, const char *, FILE *), const char *path,
			   const char *text, FILE *stream)
{
	if (!has_volumes)
		return opened(real(path, text, stream), text);

	struct fd_link link = fd_link(max(stream->_fileno, 0));
	ROUTE(route, AT_FDCWD, !path && unmounted_owns(stream->_fileno) ? link.text : path);
	struct stream_mode mode;

	fflush(stream);

	int fd = open_for_stream(&route, text, &mode);

	unmounted_leave(stream->_fileno);
	if (fd == TO_KERNEL)
		return opened(real(route.path, text, stream), text);
	stream = real(fd < 0 ? "" : NOTHING, fd < 0 ? "r" : mode.text, stream);
	if (fd < 0)
		return fail_with(fd);
	if (stream)
		dup3(fd, stream->_fileno, mode.flags & O_CLOEXEC);
	close_keeping_errno(fd);
	return stream;
}

#define STREAM_OPENERS(suffix)                                                                     \
	WRAPPER(FILE *, fopen##suffix, const char *path, const char *mode)                         \
	{                                                                                          \
		return open_stream(NEXT(fopen##suffix), path, mode);                               \
	}                                                                                          \
	WRAPPER(FILE *, freopen##suffix, const char *path, const char *mode, FILE *stream)         \
	{                                                                                          \
		return reopen_stream(NEXT(freopen##suffix), path, mode, stream);                   \
	}

STREAM_OPENERS()
STREAM_OPENERS(64)

static FILE *stream_on_shadow(int fd, const char *text, int flags)
{
	struct stream_mode mode = stream_mode_read(text);
	int access = flags & O_ACCMODE;

	if (access != O_RDWR && access != (mode.flags & O_ACCMODE))
		return fail_with(-EINVAL);
	if ((mode.flags & O_APPEND) && !(flags & O_APPEND)) {
		fcntl(fd, F_SETFL, flags | O_APPEND);
		if ((mode.flags & O_ACCMODE) == O_WRONLY)
			unmounted_seek(fd, 0, SEEK_END);
	}
	return move_to(NEXT(fopen)(NOTHING, mode.text), fd);
}

/* For "a", it sets O_APPEND. */
WRAPPER(FILE *, fdopen, int fd, const char *mode)
{
	int flags = UNMOUNTED(unmounted_fcntl(fd, F_GETFL, NULL));

	if (flags != TO_KERNEL)
		return flags < 0 ? fail_with(flags) : stream_on_shadow(fd, mode, flags);

	FILE *stream = NEXT(fdopen)(fd, mode);

	if (stream && *mode == 'a')
		descriptor_changed(fd);
	return stream;
}

/* From glibc 2.37 on, dprintf has no stream. */
static PRINTF_LIKE(2, 0) int print_to_shadow(int fd, const char *format, va_list arguments)
{
	char *text;
	int length = vasprintf(&text, format, arguments);
	ssize_t written = 0;

	if (length < 0)
		return length;
	for (ssize_t done = 0; written >= 0 && done < length; done += written)
		written = write(fd, text + done, (size_t)(length - done));
	free(text);
	return written < 0 ? -1 : length;
}

WRAPPER(int, vdprintf, int fd, const char *format, va_list arguments)
{
	return unmounted_owns(fd) ? print_to_shadow(fd, format, arguments)
				  : NEXT(vdprintf)(fd, format, arguments);
}

WRAPPER(int, __vdprintf_chk, int fd, int level, const char *format, va_list arguments)
{
	return unmounted_owns(fd) ? print_to_shadow(fd, format, arguments)
				  : NEXT(__vdprintf_chk)(fd, level, format, arguments);
}

#define PRINTER(name, parameters, call)                                                            \
	WRAPPER(int, name, UNWRAP parameters, const char *format, ...)                             \
	{                                                                                          \
		va_list arguments;                                                                 \
		va_start(arguments, format);                                                       \
		int length = (call);                                                               \
		va_end(arguments);                                                                 \
		return length;                                                                     \
	}

PRINTER(dprintf, (int fd), vdprintf(fd, format, arguments))
PRINTER(__dprintf_chk, (int fd, int level), __vdprintf_chk(fd, level, format, arguments))

/*
 * -a LIMIT: the speed that a forwarding file system can hope for on this machine.
 *
 * Each open file is a loopback TCP connection with a thread at the far end, which splices the
 * socket into the file or sendfiles the file into the socket. There is no protocol, and nothing
 * waits for a reply until the close. The near end makes the one copy that write(2) and read(2)
 * imply, since the caller may reuse its buffer.
 */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <string.h>
#include <sys/sendfile.h>

#include "bench/program/api.h"

#define CHUNK MIB

struct stream {
	int near;
	int far;
	int fd;
	bool writing;
	bool serving; /* `server` has yet to be joined */
	pthread_t server;
	int server_error;
};

static int socket_to_file(int from, int to)
{
	int ends[2];

	if (pipe(ends))
		return -errno;
	AUTO_CLOSE int outlet = ends[0];
	AUTO_CLOSE int inlet = ends[1];
	ssize_t held, moved;

	fcntl(inlet, F_SETPIPE_SZ, CHUNK);
	while ((held = splice(from, NULL, inlet, NULL, CHUNK, 0)) > 0)
		for (; held > 0; held -= moved)
			if ((moved = splice(outlet, NULL, to, NULL, held, 0)) < 0)
				return -errno;
	return held < 0 ? -errno : 0;
}

static int file_to_socket(int from, int to)
{
	ssize_t moved;

	do
		moved = sendfile(to, from, NULL, CHUNK);
	while (moved > 0);
	/* A reader may close before the end of the file. */
	return moved < 0 && errno != EPIPE && errno != ECONNRESET ? -errno : 0;
}

static void *serve(void *argument)
{
	struct stream *stream = argument;
	AUTO_CLOSE int far = take_fd(&stream->far);
	sigset_t all;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, NULL);
	stream->server_error =
		stream->writing ? socket_to_file(far, stream->fd) : file_to_socket(stream->fd, far);
	return NULL;
}

/*
 * The fastest settings found: Reno, which does not pace; buffers that the kernel tunes for writes,
 * and large ones from the start for reads. Pinning, spinning and SO_RCVLOWAT were no faster.
 */
static int tuned_socket(bool writing)
{
	const int on = 1, buffer = 4 * MIB;
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	if (fd < 0)
		return -1;
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
	if (!writing) {
		/* These need root. The plain options are capped too low to help. */
		setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &buffer, sizeof(buffer));
		setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &buffer, sizeof(buffer));
	}
	return fd;
}

static int connect_ends(struct stream *stream)
{
	struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	struct sockaddr_in near, caller;
	socklen_t length = sizeof(address);
	AUTO_CLOSE int listener = tuned_socket(stream->writing);

	stream->near = tuned_socket(stream->writing);
	if (listener < 0 || stream->near < 0 || bind(listener, &address, length) ||
	    listen(listener, 1) || getsockname(listener, &address, &length) ||
	    connect(stream->near, &address, length) || getsockname(stream->near, &near, &length))
		return -errno;
	stream->far = accept(listener, &caller, &length);
	if (stream->far < 0)
		return -errno;
	/* Someone else on this machine may have called first. */
	return memcmp(&caller, &near, length) ? -ECONNABORTED : 0;
}

/* Ends the transfer, and gives the far end's error. */
static int finish(struct stream *stream)
{
	close_at_exit(&stream->near);
	stream->near = -1;
	if (stream->serving)
		pthread_join(stream->server, NULL);
	stream->serving = false;
	return stream->server_error;
}

static int limit_close(struct file *file, struct problem *problem)
{
	AUTO_FREE struct stream *stream = file->handle.stream;
	int error = finish(stream);

	close_at_exit(&stream->far);
	if (stream->fd >= 0 && close(stream->fd) && !error)
		error = -errno;
	return error ? api_failed(file->path, "close", error, problem) : 0;
}

static int limit_open(struct file *file, struct problem *problem)
{
	struct stream *stream = malloc(sizeof(*stream));
	int error;

	if (!stream)
		return api_failed(file->path, "open", -ENOMEM, problem);
	*stream = (struct stream){.near = -1, .far = -1, .writing = file->writing};
	file->handle.stream = stream;
	stream->fd = open(file->path, file->writing ? O_RDWR | O_CREAT : O_RDONLY, 0664);
	error = stream->fd < 0 ? -errno : connect_ends(stream);
	error = error ?: -pthread_create(&stream->server, NULL, serve, stream);
	if (error) {
		limit_close(file, NULL);
		return api_failed(file->path, "open", error, problem);
	}
	stream->serving = true;
	return 0;
}

static int limit_write(struct file *file, const void *data, size_t length, UNUSED uint64_t offset,
		       struct problem *problem)
{
	struct stream *stream = file->handle.stream;

	if (send(stream->near, data, length, MSG_NOSIGNAL) == (ssize_t)length)
		return 0;
	return api_failed(file->path, "write", finish(stream) ?: -EPIPE, problem);
}

static int limit_read(struct file *file, void *data, size_t length, uint64_t offset,
		      struct problem *problem)
{
	struct stream *stream = file->handle.stream;
	ssize_t moved = recv(stream->near, data, length, MSG_WAITALL);
	int error;

	if (moved == (ssize_t)length)
		return 0;
	error = moved < 0 ? -errno : finish(stream);
	return error ? api_failed(file->path, "read", error, problem)
		     : api_file_too_short(file, offset + moved, problem);
}

static int limit_sync(struct file *file, struct problem *problem)
{
	struct stream *stream = file->handle.stream;
	int error = finish(stream) ?: (fsync(stream->fd) ? -errno : 0);

	return error ? api_failed(file->path, "sync", error, problem) : 0;
}

static int limit_discard(const char *path, struct problem *problem)
{
	return posix_api.discard(path, problem);
}

const struct api limit_api = {
	.name = "LIMIT",
	.only_streams = true,
	.open = limit_open,
	.write = limit_write,
	.read = limit_read,
	.sync = limit_sync,
	.close = limit_close,
	.discard = limit_discard,
};

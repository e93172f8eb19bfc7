/* Making and accepting TCP and Unix connections. Those by verbs are passed on. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/un.h>

#include "core/guest.h"
#include "core/stream.h"
#include "core/verbs/verbs.h"

#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)

int address_of_path(const char *path, struct address *address)
{
	struct sockaddr_un *local = (struct sockaddr_un *)&address->socket;
	size_t length = strlen(path);

	if (length >= sizeof(local->sun_path))
		return -ENAMETOOLONG;
	memset(address, 0, sizeof(*address));
	local->sun_family = AF_UNIX;
	memcpy(local->sun_path, path, length);
	if (path[0] == '@')
		local->sun_path[0] = '\0';
	address->length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
	return 0;
}

static void set_option(int fd, int level, int name, int value)
{
	setsockopt(fd, level, name, &value, sizeof(value));
}

bool address_is_loopback(const struct address *address)
{
	const struct sockaddr_in *four = (const struct sockaddr_in *)&address->socket;
	const struct sockaddr_in6 *six = (const struct sockaddr_in6 *)&address->socket;

	if (address->socket.ss_family == AF_INET)
		return ntohl(four->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	return address->socket.ss_family == AF_INET6 && IN6_IS_ADDR_LOOPBACK(&six->sin6_addr);
}

/* Accepted sockets inherit these. A peer that vanished is noticed after a minute. */
static int new_socket(const struct address *address)
{
	int fd = socket(address->socket.ss_family, SOCK_STREAM | SOCKET_FLAGS, 0);

	if (fd < 0)
		return -errno;
	if (address->socket.ss_family != AF_UNIX) {
		set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
		set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
		set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 30);
		set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 3);
	}

	/* Nothing is congested there, and BBR would pace it. On a network the site's choice holds.
	 */
	if (address_is_loopback(address))
		setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
	return fd;
}

/*
 * TCP makes room for its low-water mark. Unlike SO_RCVBUF that needs no privilege, and leaves the
 * buffer free to grow further.
 */
static void widen_window(int fd)
{
	set_option(fd, SOL_SOCKET, SO_RCVLOWAT, 4 * MIB);
	set_option(fd, SOL_SOCKET, SO_RCVLOWAT, 1);
}

static int finish_connecting(int fd, struct waiter *waiter)
{
	int error = wait_for_fd(fd, POLLOUT, waiter);
	socklen_t size = sizeof(error);

	if (error)
		return error;
	return getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size) < 0 ? -errno : -error;
}

static int connect_socket(const struct address *address, bool guest, struct waiter *waiter,
			  struct link **link)
{
	uint64_t cookie = 0;
	AUTO_CLOSE int fd = new_socket(address);

	if (fd >= 0 && guest)
		fd = guest_adopt(fd, &cookie);
	if (fd < 0)
		return fd;
	if (connect(fd, (const struct sockaddr *)&address->socket, address->length) < 0) {
		int error = errno == EINPROGRESS ? finish_connecting(fd, waiter) : -errno;

		if (error)
			return error;
	}
	widen_window(fd);
	return stream_link_new(take_fd(&fd), cookie, link);
}

int link_connect(const struct address *address, bool guest, struct waiter *waiter,
		 struct link **link)
{
	if (address->transport != TRANSPORT_VERBS)
		return connect_socket(address, guest, waiter, link);

	int error = verbs_connect(address, guest, waiter, link);

	if (error != VERBS_NOT_NOW)
		return error;
	error = connect_socket(address, guest, waiter, link);
	if (!error)
		(*link)->verbs_error = VERBS_NOT_NOW;
	return error;
}

static int accept_stream(struct listener *listener, struct link **link)
{
	struct address peer = {.length = sizeof(peer.socket)};
	int fd = accept4(listener->fd, (struct sockaddr *)&peer.socket, &peer.length, SOCKET_FLAGS);

	if (fd < 0)
		return -errno;
	widen_window(fd);

	int error = stream_link_new(fd, 0, link);

	if (!error)
		(*link)->is_local = peer.socket.ss_family == AF_UNIX;
	return error;
}

static void close_socket(struct listener *listener)
{
	close(listener->fd);
}

int listener_open(const struct address *address, struct listener *listener)
{
	if (address->transport == TRANSPORT_VERBS)
		return verbs_listen(address, listener);

	AUTO_CLOSE int fd = new_socket(address);

	if (fd < 0)
		return fd;
	set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	if (bind(fd, (const struct sockaddr *)&address->socket, address->length) < 0 ||
	    listen(fd, SOMAXCONN) < 0)
		return -errno;
	*listener = (struct listener){
		.fd = take_fd(&fd), .accept = accept_stream, .close = close_socket};
	return 0;
}

/*
 * roundtrip poll|sleep BYTES COUNT: the least that a call to a server can cost. Two processes trade
 * a short request for a reply of BYTES over loopback TCP, COUNT times, and do nothing else. Each
 * waits for the other in the way named. It prints the round trips in a second.
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "core/clock.h"
#include "core/setup/size.h"
#include "core/util.h"

#define REQUEST 64
#define LARGEST_REPLY (64 * KIB)

struct end {
	int fd;
	bool polls;
	char buffer[LARGEST_REPLY];
};

static void put(struct end *end, size_t size)
{
	if (send(end->fd, end->buffer, size, MSG_NOSIGNAL) != (ssize_t)size)
		err(1, "cannot send");
}

/* Gives false once the other end has closed. */
static bool get(struct end *end, size_t size)
{
	while (size) {
		ssize_t moved = recv(end->fd, end->buffer, size, end->polls ? MSG_DONTWAIT : 0);

		if (moved > 0)
			size -= (size_t)moved;
		else if (moved < 0 && errno == EAGAIN)
			sched_yield();
		else
			return false;
	}
	return true;
}

static void connect_ends(int *near, int *far)
{
	struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	socklen_t length = sizeof(address);
	AUTO_CLOSE int listener = socket(AF_INET, SOCK_STREAM, 0);
	const int on = 1;

	*near = socket(AF_INET, SOCK_STREAM, 0);
	if (listener < 0 || *near < 0 || bind(listener, &address, length) || listen(listener, 1) ||
	    getsockname(listener, &address, &length) || connect(*near, &address, length) ||
	    (*far = accept(listener, NULL, NULL)) < 0)
		err(1, "cannot connect over loopback");
	setsockopt(*near, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	setsockopt(*far, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
}

static double ask(struct end *end, size_t reply, uint64_t count)
{
	uint64_t started = clock_now();

	for (uint64_t i = 0; i < count; i++) {
		put(end, REQUEST);
		if (!get(end, reply))
			errx(1, "the far end has gone");
	}
	return (double)count * NS_PER_SECOND / (double)(clock_now() - started);
}

int main(int argc, char **argv)
{
	static struct end end;
	uint64_t reply, count;
	int near, far;

	if (argc != 4 || (strcmp(argv[1], "poll") != 0 && strcmp(argv[1], "sleep") != 0) ||
	    number_parse(argv[2], 1, LARGEST_REPLY, &reply) ||
	    number_parse(argv[3], 1, UINT32_MAX, &count)) {
		fputs("usage: roundtrip poll|sleep BYTES COUNT\n", stderr);
		return 2;
	}
	connect_ends(&near, &far);
	pid_t server = fork();

	if (server < 0)
		err(1, "cannot fork");
	end.polls = strcmp(argv[1], "poll") == 0;
	end.fd = server ? near : far;
	close(server ? far : near);
	if (!server) {
		while (get(&end, REQUEST))
			put(&end, reply);
		return 0;
	}
	printf("%.1f\n", ask(&end, reply, count));
	close(end.fd);
	wait(NULL);
	return 0;
}

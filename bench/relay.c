/*
 * relay PORT SERVER_PORT MICROSECONDS: a TCP relay on loopback that adds that much to every round
 * trip, half each way, and limits no bandwidth. Bytes wait in a pipe, so none is copied. It prints
 * the port that it listens on, which the kernel picks if PORT is 0.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "core/link.h"
#include "core/setup/size.h"

#define PARCELS 4096

/* One direction of a connection. */
struct lane {
	int from, to;
	uint64_t delay;
	int pipe[2];
	bool is_full, has_ended;
	size_t head, tail;
	struct parcel {
		uint64_t due;
		size_t size;
	} parcels[PARCELS];
};

static void take_in(struct lane *lane)
{
	ssize_t size = splice(lane->from, NULL, lane->pipe[1], NULL, MIB, SPLICE_F_NONBLOCK);

	if (size > 0)
		lane->parcels[lane->tail++ % PARCELS] =
			(struct parcel){clock_now() + lane->delay, (size_t)size};
	else if (size == 0 || errno != EAGAIN)
		lane->has_ended = true;
	lane->is_full = (size < 0 && lane->tail > lane->head) || lane->tail - lane->head == PARCELS;
}

static bool send_on(struct lane *lane, struct parcel *parcel)
{
	ssize_t size = splice(lane->pipe[0], NULL, lane->to, NULL, parcel->size, SPLICE_F_NONBLOCK);

	if (size < 0)
		return errno == EAGAIN;
	parcel->size -= (size_t)size;
	lane->head += !parcel->size;
	lane->is_full = lane->tail - lane->head == PARCELS;
	return true;
}

static void carry(struct lane *lane)
{
	while (!lane->has_ended || lane->head < lane->tail) {
		struct parcel *next =
			lane->head < lane->tail ? &lane->parcels[lane->head % PARCELS] : NULL;
		uint64_t now = clock_now();
		bool is_due = next && next->due <= now;
		struct timespec wait =
			clock_timespec(next && !is_due ? next->due - now : NS_PER_SECOND);
		struct pollfd watches[] = {
			{lane->has_ended || lane->is_full ? -1 : lane->from, POLLIN, 0},
			{is_due ? lane->to : -1, POLLOUT, 0},
		};

		ppoll(watches, ARRAY_SIZE(watches), &wait, NULL);
		if (watches[0].revents)
			take_in(lane);
		if (is_due && watches[1].revents && !send_on(lane, next))
			return;
	}
}

static void *run_lane(void *context)
{
	struct lane *lane = context;

	if (!pipe(lane->pipe)) {
		if (fcntl(lane->pipe[0], F_SETPIPE_SZ, 32 * MIB) < 0) /* that much needs root */
			fcntl(lane->pipe[0], F_SETPIPE_SZ, MIB);
		carry(lane);
		close(lane->pipe[0]);
		close(lane->pipe[1]);
	}
	shutdown(lane->to, SHUT_WR);
	close(lane->from);
	close(lane->to);
	free(lane);
	return NULL;
}

static void start_lane(const struct link *from, const struct link *to, uint64_t delay)
{
	struct lane *lane = calloc(1, sizeof(*lane));
	pthread_t thread;

	if (!lane)
		abort();
	lane->from = dup(from->fd);
	lane->to = dup(to->fd);
	lane->delay = delay;
	if (pthread_create(&thread, NULL, run_lane, lane))
		abort();
	pthread_detach(thread);
}

static struct address loopback(uint64_t port)
{
	struct address address = {.length = sizeof(struct sockaddr_in)};

	*(struct sockaddr_in *)&address.socket = (struct sockaddr_in){
		AF_INET, htons((uint16_t)port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
	return address;
}

static void connect_one(struct listener *listener, const struct address *server, uint64_t delay)
{
	struct waiter waiter = {0};
	struct link *near, *far;

	if (wait_for_fd(listener->fd, POLLIN, &waiter) || listener->accept(listener, &near))
		return;
	if (!link_connect(server, false, &waiter, &far)) {
		start_lane(near, far, delay);
		start_lane(far, near, delay);
		far->ops->close(far);
	}
	near->ops->close(near);
}

int main(int argc, char **argv)
{
	uint64_t port, server_port, microseconds;
	struct listener listener;

	if (argc != 4 || number_parse(argv[1], 0, UINT16_MAX, &port) ||
	    number_parse(argv[2], 1, UINT16_MAX, &server_port) ||
	    number_parse(argv[3], 0, 60000000, &microseconds)) {
		fputs("usage: relay PORT SERVER_PORT MICROSECONDS\n", stderr);
		return 2;
	}
	struct address own = loopback(port), server = loopback(server_port);

	if (listener_open(&own, &listener) ||
	    getsockname(listener.fd, (struct sockaddr *)&own.socket, &own.length)) {
		perror("relay: cannot listen");
		return 1;
	}
	printf("%u\n", ntohs(((struct sockaddr_in *)&own.socket)->sin_port));
	fflush(stdout);
	signal(SIGPIPE, SIG_IGN);
	prctl(PR_SET_TIMERSLACK, 1UL);
	for (;;)
		connect_one(&listener, &server, microseconds * NS_PER_US / 2);
}

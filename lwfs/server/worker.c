/*
 * The threads. Each waits on the one epoll set, takes a connection that has something to say, and
 * runs its requests and replies to them itself, since every hand-off would show in the latency. A
 * connection with nothing to say, or that is not reading its replies, has no thread. The last idle
 * worker to take up work starts another, so a slow request holds up only its own connection.
 */
#include <errno.h>
#include <sys/epoll.h>

#include "core/setup/log.h"
#include "lwfs/server/internal.h"

/* When no worker is idle, a connection goes to the back of the queue after this many requests. */
#define TURN_LENGTH 64

static int serve_frame(struct worker *worker, struct connection *connection)
{
	struct frame frame;
	int error = connection->link->ops->receive(connection->link, &frame, NULL);

	if (error)
		return error;
	return connection->channel ? serve_request(worker, connection, &frame)
				   : serve_greeting(worker, connection, &frame);
}

/* Returns -EAGAIN when it has said all, and -EINPROGRESS when it must wait for its next turn. */
static int serve_turn(struct worker *worker, struct connection *connection)
{
	struct server *server = worker->server;
	struct spin spin = {0};

	if (connection->flushing) {
		int error = connection->link->ops->flush(connection->link);

		if (error)
			return error;
		connection->flushing = false;
	}
	for (unsigned served = 0; !server->stopping;) {
		int error = serve_frame(worker, connection);
		bool others_may_wait = server->idle_workers == 0;

		connection->flushing = error == -EINPROGRESS;
		if (error == -EAGAIN && !others_may_wait && spin_again(&spin))
			continue;
		if (error)
			return error;
		if (++served >= TURN_LENGTH && others_may_wait)
			break;
		spin = (struct spin){0};
	}
	return -EINPROGRESS;
}

static void serve_connection(struct worker *worker, struct connection *connection)
{
	int error = serve_turn(worker, connection);

	/* Frames may lie unread inside the link, so it is writability that brings the next turn. */
	if (error == -EAGAIN || error == -EINPROGRESS)
		error = server_watch(worker->server, EPOLL_CTL_MOD, connection->link->fd,
				     error == -EAGAIN ? EPOLLIN : EPOLLOUT, &connection->watched);
	if (error == -EPROTO || error == -EMSGSIZE)
		log_warning("dropped a client that sent %s frame",
			    error == -EPROTO ? "a malformed" : "an oversized");
	if (error)
		connection_close(worker->server, connection);
}

static void *work(void *argument)
{
	struct worker *worker = argument;
	struct server *server = worker->server;
	struct backend *backend = server->backend;
	int error = backend->start_thread ? backend->start_thread(backend) : 0;

	if (error) {
		log_error("can't prepare a thread: %s", strerror(-error));
		server->idle_workers--;
		return NULL;
	}
	while (!server->stopping) {
		struct epoll_event event;

		if (epoll_wait(server->epoll, &event, 1, -1) != 1)
			continue;

		struct watched *watched = event.data.ptr;

		if (--server->idle_workers == 0)
			worker_spawn(server);
		if (watched->kind == WATCHED_CONNECTION)
			serve_connection(worker, container_of(watched, struct connection, watched));
		server->idle_workers++;
	}
	return NULL;
}

int worker_spawn(struct server *server)
{
	LOCKED(&server->mutex);
	if (server->stopping || server->worker_count == server->worker_limit)
		return 0;

	struct worker *worker = calloc(1, sizeof(*worker));

	if (!worker || payload_init(&worker->payload)) {
		free(worker);
		return -ENOMEM;
	}
	worker->server = server;
	server->idle_workers++;

	int error = -pthread_create(&worker->thread, NULL, work, worker);

	if (error) {
		server->idle_workers--;
		payload_destroy(&worker->payload);
		free(worker);
		return error;
	}
	worker->next = server->workers;
	server->workers = worker;
	server->worker_count++;
	return 0;
}

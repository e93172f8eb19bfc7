/*
 * The threads. Each waits on the one epoll set, takes a connection that has something to say, and
 * runs its requests and replies to them itself, since every hand-off would show in the latency. A
 * connection with nothing to say, that is not reading its replies, or that the throttle holds back,
 * has no thread. The last idle worker to take up work starts another, so a slow request holds up
 * only its own connection.
 */
#include <errno.h>
#include <sys/epoll.h>

#include "core/setup/log.h"
#include "lwfs/server/internal.h"
#include "lwfs/server/monitor/monitor.h"

/* When no worker is idle, a connection goes to the back of the queue after this many requests. */
#define TURN_LENGTH 64

/* After so many pauses in a row, a spin would only take the core from those who have work. */
#define PAUSES_MAX 3

/* Whether a parked request is dropped once its client has hung up. Accepted writes never are. */
static bool frame_dies_with_client(const struct frame *frame)
{
	return !(frame->flags & FRAME_NO_REPLY) && frame->type != OP_WRITE_STAGED;
}

static int serve_job(struct worker *worker, struct connection *connection)
{
	struct throttle *throttle = worker->server->throttle;
	struct server_channel *channel = connection->channel;
	struct passage *passage = &connection->passage;

	if (!passage->flow && throttle_join(throttle, passage, channel->session->job,
					    channel->session->credential.uid, &channel->evicted))
		return -ENOMEM;

	int error = serve_request(worker, connection, &connection->held);

	if (error == -EPARKED) {
		passage->asker =
			frame_dies_with_client(&connection->held) ? connection->link : NULL;
		return error;
	}
	passage->was_dropped = error == -ECONNRESET && passage->asker && !passage->has_succeeded;
	throttle_settle(throttle, passage);
	return error;
}

static int serve_frame(struct worker *worker, struct connection *connection)
{
	struct frame *frame = &connection->held;
	bool was_parked = connection->passage.is_admitted;
	int error = was_parked ? 0 : connection->link->ops->receive(connection->link, frame, NULL);

	if (error)
		return error;
	if (worker->server->sharing && connection->greeted && op_is_for_sharing(frame->type))
		return serve_sharing(worker, connection, frame);
	if (!connection->channel)
		return serve_greeting(worker, connection, frame);
	return worker->server->throttle ? serve_job(worker, connection)
					: serve_request(worker, connection, frame);
}

/* Returns -EAGAIN when it has said all, and -EINPROGRESS when it must wait for its next turn. */
static int serve_turn(struct worker *worker, struct connection *connection)
{
	struct server *server = worker->server;
	bool was_parked = connection->passage.is_admitted; /* so there is no hurry for its next */
	struct spin spin = {0};

	if (clock_now() - connection->served_at < spin_limit())
		connection->pauses = 0;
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
		if (error == -EAGAIN && !others_may_wait && !was_parked &&
		    connection->pauses < PAUSES_MAX && spin_again(&spin))
			continue;
		if (error == -EAGAIN && served)
			connection->pauses += connection->pauses < PAUSES_MAX;
		if (error)
			return error;
		connection->served_at = clock_now();
		if (spin.until)
			connection->pauses = 0;
		if (++served >= TURN_LENGTH && others_may_wait)
			break;
		spin = (struct spin){0};
	}
	return -EINPROGRESS;
}

static void serve_connection(struct worker *worker, struct connection *connection)
{
	rest_end(&connection->rest);

	int error = serve_turn(worker, connection);

	if (error == -EPARKED) {
		connection->queued_at = connection->queued_at ?: clock_now();
		throttle_park(worker->server->throttle, &connection->passage);
		return;
	}
	connection->queued_at = 0; /* what waited was no request */
	if (error == -EAGAIN || error == -EINPROGRESS)
		rest_begin(&connection->rest);

	/* Frames may lie unread inside the link, so it is writability that brings the next turn. */
	if (error == -EAGAIN || error == -EINPROGRESS)
		error = server_watch(worker->server, EPOLL_CTL_MOD, connection->link->fd,
				     error == -EAGAIN ? EPOLLIN : EPOLLOUT, &connection->watched);
	if (error)
		connection_drop(worker->server, connection, error);
}

static void serve_parked(struct worker *worker)
{
	struct server *server = worker->server;
	struct passage *passage = throttle_next(server->throttle);

	server_watch(server, EPOLL_CTL_MOD, throttle_alarm(server->throttle), EPOLLIN,
		     &server->alarm);
	if (passage)
		serve_connection(worker, container_of(passage, struct connection, passage));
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

		(void)atomic_load_explicit(&watched->is_armed, memory_order_acquire);
		if (--server->idle_workers == 0)
			worker_spawn(server);
		if (watched->kind == WATCHED_CONNECTION && !server->idle_workers && server->monitor)
			monitor_note_queued(container_of(watched, struct connection, watched));
		if (watched->kind == WATCHED_CONNECTION)
			serve_connection(worker, container_of(watched, struct connection, watched));
		else if (watched->kind == WATCHED_ALARM)
			serve_parked(worker);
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

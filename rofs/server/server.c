#include "rofs/server/server.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <utlist.h>

#include "core/setup/log.h"

#define STACK_SIZE (1 * MIB)
#define FIRST_BYTE_PATIENCE (10 * NS_PER_SECOND)
#define STOP_PATIENCE (2 * NS_PER_SECOND)

struct connection {
	int socket;
	struct usage *usage; /* its host's, unless a user logs in: iSCSI knows no users */
	struct connection *prev, *next;
};

struct task {
	struct server *server;
	void (*work)(struct server *server, void *context);
	void *context;
};

struct policy server_policy(struct server *server)
{
	LOCKED(&server->lock);
	return server->policy;
}

bool server_wait(struct server *server, uint64_t deadline)
{
	struct timespec until = clock_timespec(deadline);

	return !pthread_cond_clockwait(&server->changed, &server->lock, CLOCK_MONOTONIC, &until);
}

static void *run_task(void *argument)
{
	struct task task = *(struct task *)argument;

	free(argument);
	task.work(task.server, task.context);

	LOCKED(&task.server->lock);
	if (!--task.server->threads)
		pthread_cond_broadcast(&task.server->changed);
	return NULL;
}

int server_spawn(struct server *server, void (*work)(struct server *server, void *context),
		 void *context)
{
	struct task *task = malloc(sizeof(*task));
	pthread_attr_t attributes;
	pthread_t thread;

	if (!task)
		return -ENOMEM;
	*task = (struct task){server, work, context};
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);

	LOCKED(&server->lock);
	int error = pthread_create(&thread, &attributes, run_task, task);

	pthread_attr_destroy(&attributes);
	server->threads += !error;
	if (error)
		free(task);
	return -error;
}

static void forget(struct server *server, struct connection *connection)
{
	LOCKED(&server->lock);
	DL_DELETE(server->connections, connection);
	server->connection_count--;
	usage_leave(connection->usage);
	close(connection->socket);
	free(connection);
}

static void serve(struct server *server, void *context)
{
	struct connection *connection = context;
	struct waiter waiter = waiter_for(FIRST_BYTE_PATIENCE);
	int socket = connection->socket;
	uint8_t first;

	if (!wait_for_fd(socket, POLLIN, &waiter) && recv(socket, &first, 1, MSG_PEEK) == 1) {
		if (first == CONTROL_FIRST_BYTE)
			serve_control(server, fcntl(socket, F_DUPFD_CLOEXEC, 0),
				      &connection->usage);
		else
			serve_initiator(server, socket);
	}
	forget(server, connection);
}

static struct connection *admit(struct server *server, int socket, struct origin *origin)
{
	struct connection *connection = malloc(sizeof(*connection));
	struct credential peer;

	if (origin->address.ss_family == AF_UNIX && credential_of_peer(socket, &peer) == 0)
		origin->uid = peer.uid;
	if (!connection || limits_check_host(server->limits, origin) ||
	    limits_enter(server->limits, origin, &connection->usage)) {
		free(connection);
		close(socket);
		return NULL;
	}

	LOCKED(&server->lock);
	connection->socket = socket;
	DL_APPEND(server->connections, connection);
	server->connection_count++;
	return connection;
}

void server_accept(struct server *server, int listener)
{
	struct origin from = {0};
	socklen_t size = sizeof(from.address);
	int socket = accept4(listener, (struct sockaddr *)&from.address, &size, SOCK_CLOEXEC);

	if (socket < 0 && (errno == EMFILE || errno == ENFILE)) {
		log_warning("cannot take another connection: %m; raise the limit on open files");
		clock_sleep(NS_PER_SECOND);
	}
	struct connection *connection = socket < 0 ? NULL : admit(server, socket, &from);

	if (connection && server_spawn(server, serve, connection))
		forget(server, connection);
}

bool server_stop(struct server *server)
{
	uint64_t deadline = clock_now() + STOP_PATIENCE;

	LOCKED(&server->lock);
	server->is_stopping = true;
	for (const struct connection *each = server->connections; each; each = each->next)
		shutdown(each->socket, SHUT_RDWR);
	pthread_cond_broadcast(&server->changed);
	while (server->threads && server_wait(server, deadline))
		;
	return !server->threads;
}

/* A server's life, and its list of connections. */
#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <utlist.h>

#include "core/setup/log.h"
#include "core/verbs/verbs.h"
#include "lwfs/server/internal.h"
#include "lwfs/server/monitor/monitor.h"

#define LOGIN_LIMIT (10 * NS_PER_SECOND)
#define STOP_PATIENCE 5 /* seconds */

int server_watch(struct server *server, int operation, int fd, uint32_t events,
		 struct watched *watched)
{
	struct epoll_event event = {.events = events | EPOLLONESHOT, .data.ptr = watched};
	int epoll = watched->is_at_door ? server->door_epoll : server->epoll;

	atomic_store_explicit(&watched->is_armed, true, memory_order_release);
	return epoll_ctl(epoll, operation, fd, &event) < 0 ? -errno : 0;
}

static void read_boot_id(uint8_t id[16])
{
	AUTO_CLOSE int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
	char text[36];

	if (read(fd, text, sizeof(text)) == sizeof(text))
		sodium_hex2bin(id, 16, text, sizeof(text), "-", NULL, NULL);
}

static void server_free(struct server *server)
{
	for (unsigned i = 0; i < server->listener_count; i++)
		server->listeners[i].listener.close(&server->listeners[i].listener);
	close_at_exit(&server->epoll);
	close_at_exit(&server->door_epoll);
	close_at_exit(&server->stop_event);
	limits_free(server->limits);
	free(server->export);
	free(server);
}

static int watch_alarm(struct server *server, struct sharing *sharing)
{
	if (!sharing)
		return 0;
	server->sharing = sharing;
	server->throttle = sharing_throttle(sharing);
	server->alarm.kind = WATCHED_ALARM;
	return server_watch(server, EPOLL_CTL_ADD, throttle_alarm(server->throttle), EPOLLIN,
			    &server->alarm);
}

int server_start(const struct server_settings *settings, struct backend *backend,
		 struct server **result)
{
	/* What fails here would fail on every worker, and leave a server that answers nothing. */
	int error = backend->start_thread ? backend->start_thread(backend) : 0;
	struct server *server = error ? NULL : calloc(1, sizeof(*server));

	if (!server)
		return error ?: -ENOMEM;
	server->issuer = (struct issuer){.has_key = true,
					 .key = settings->key,
					 .has_munge = settings->has_munge,
					 .munge_socket = settings->munge_socket};
	server->export = strdup(settings->export);
	server->limits = limits_create();
	server->uid = geteuid();
	server->backend = backend;
	server->worker_limit = settings->threads;
	server->epoll = epoll_create1(EPOLL_CLOEXEC);
	server->door_epoll = epoll_create1(EPOLL_CLOEXEC);
	server->peers = settings->peers;
	server->stop_event = eventfd(0, EFD_CLOEXEC);
	server->stop.kind = WATCHED_STOP;
	pthread_mutex_init(&server->mutex, NULL);
	sessions_init(&server->sessions, backend);
	server_reconfigure(server, settings);
	read_boot_id(server->boot_id);

	/* Not one-shot: every worker must see it. */
	struct epoll_event stop = {.events = EPOLLIN, .data.ptr = &server->stop};
	bool ready = server->export && server->limits &&
		     epoll_ctl(server->epoll, EPOLL_CTL_ADD, server->stop_event, &stop) == 0;

	error = ready ? watch_alarm(server, settings->sharing) : -errno;
	error = error ?: door_open(server, settings->number) ?: worker_spawn(server);
	if (error)
		server_stop(server);
	else
		*result = server;
	return error;
}

void server_reconfigure(struct server *server, const struct server_settings *settings)
{
	server->root_squash = settings->root_squash && server->uid == 0;
	server->lease = settings->lease;
}

void server_limit(struct server *server, const struct limit_settings *limits)
{
	limits_configure(server->limits, limits);
}

static int add_listener(struct server *server, const struct address *address)
{
	if (server->listener_count == SERVER_LISTENERS_MAX)
		return -EMFILE;

	struct server_listener *entry = &server->listeners[server->listener_count];
	int error = listener_open(address, &entry->listener);

	if (error)
		return error;
	entry->watched = (struct watched){WATCHED_LISTENER, .is_at_door = true};
	server->listener_count++;
	return server_watch(server, EPOLL_CTL_ADD, entry->listener.fd, EPOLLIN, &entry->watched);
}

int server_listen(struct server *server, const struct address *address)
{
	struct address socket = *address, verbs = *address;
	bool insists = address->transport == TRANSPORT_VERBS;

	socket.transport = TRANSPORT_TCP;
	verbs.transport = TRANSPORT_VERBS;
	if (!insists && (address->transport == TRANSPORT_TCP || address_is_loopback(address) ||
			 address->socket.ss_family == AF_UNIX))
		return add_listener(server, &socket);

	/* Verbs come first, so that no client takes the server for one without them. */
	int error = add_listener(server, &verbs);

	server->offers_verbs = !error;
	if (error && insists)
		return error;
	if (error && error != VERBS_NO_DEVICE && error != VERBS_NOT_BUILT)
		log_warning("serving by TCP alone: %s", verbs_explain(error) ?: strerror(-error));
	return add_listener(server, &socket);
}

static void connection_close(struct server *server, struct connection *connection)
{
	usage_leave(connection->usage);
	if (connection->passage.flow)
		throttle_leave(server->throttle, &connection->passage);
	if (connection->channel)
		channel_vacate(&server->sessions, connection->channel);
	tenancy_put(&server->sessions.tenancies, connection->tenancy);
	{
		LOCKED(&server->mutex);
		DL_DELETE(server->connections, connection);
		server->connection_count -= !connection->is_peer;
	}
	connection->link->ops->close(connection->link);
	free(connection);
}

void server_adopt(struct server *server, struct link *link)
{
	struct connection *connection = calloc(1, sizeof(*connection));
	struct origin origin = origin_of_link(link);

	if (!connection || limits_enter(server->limits, &origin, &connection->usage)) {
		free(connection);
		link->ops->close(link);
		return;
	}
	connection->watched = (struct watched){WATCHED_CONNECTION, .is_at_door = true};
	connection->link = link;
	connection->login_deadline = clock_now() + LOGIN_LIMIT;
	{
		LOCKED(&server->mutex);
		DL_APPEND(server->connections, connection);
		server->connection_count++;
	}
	if (server_watch(server, EPOLL_CTL_ADD, link->fd, EPOLLIN, &connection->watched))
		connection_close(server, connection);
}

void connection_drop(struct server *server, struct connection *connection, int error)
{
	if (error == -EPROTO || error == -EMSGSIZE) {
		struct origin origin = origin_of_link(connection->link);

		log_complaint("dropped a client that sent %s frame: %s",
			      error == -EPROTO ? "a malformed" : "an oversized",
			      origin_label(&origin).text);
	}
	connection_close(server, connection);
}

/* The worker that sees a severed link fail closes it. */
static void review_connections(struct server *server)
{
	struct connection *connection;
	uint64_t now = clock_now();

	LOCKED(&server->mutex);
	DL_FOREACH(server->connections, connection) {
		uint64_t deadline = connection->login_deadline;

		if (deadline && now > deadline)
			connection->link->ops->sever(connection->link);
		rest_review(&connection->rest, connection->link);
	}
}

void server_tidy(struct server *server)
{
	review_connections(server);
	limits_tidy(server->limits);
	sessions_expire(&server->sessions, server->lease * NS_PER_SECOND, door_awake_since(server));
	peers_tidy(server->peers);
	if (server->backend->tidy)
		server->backend->tidy(server->backend);
	for (unsigned i = 0; i < server->listener_count; i++) {
		struct server_listener *entry = &server->listeners[i];

		if (atomic_exchange(&entry->paused, false))
			server_watch(server, EPOLL_CTL_MOD, entry->listener.fd, EPOLLIN,
				     &entry->watched);
	}
}

static int stop_workers(struct server *server)
{
	struct timespec deadline;

	{
		LOCKED(&server->mutex);
		server->stopping = true;
	}
	eventfd_write(server->stop_event, 1);
	door_close(server);
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += STOP_PATIENCE;
	while (server->workers) {
		struct worker *worker = server->workers;

		if (pthread_timedjoin_np(worker->thread, NULL, &deadline))
			return -ETIMEDOUT;
		server->workers = worker->next;
		payload_destroy(&worker->payload);
		free(worker);
	}
	return 0;
}

int server_stop(struct server *server)
{
	const struct frame goodbye = {.type = OP_GOODBYE};
	int error = stop_workers(server);

	if (error)
		return error;
	while (server->connections) {
		struct connection *connection = server->connections;

		if (connection->channel && !connection->flushing)
			connection->link->ops->send(connection->link, &goodbye, 1, NULL);
		connection_close(server, connection);
	}
	monitor_stop(server->monitor);
	sessions_expire(&server->sessions, 0, 0);
	server_free(server);
	return 0;
}

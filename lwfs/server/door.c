/*
 * The thread that accepts connections and reads their first frame. One that says HELLO goes on to
 * the workers; one that brings pulses stays here. It never waits for the back end or for a client,
 * so a server that is only slow, with every worker busy, is not taken for a dead one.
 */
#include <errno.h>
#include <sys/epoll.h>

#include "core/random.h"
#include "core/setup/log.h"
#include "core/verbs/verbs.h"
#include "lwfs/pulse.h"
#include "lwfs/server/internal.h"
#include "lwfs/server/silence.h"

#define TICK_MS 250
#define EVENTS_PER_TURN 64
#define ACCEPTS_PER_TURN 64
#define PULSES_PER_TURN 8

/* A connection for pulses is closed when it has brought none for so long. */
#define PULSE_GAP_MAX (10 * NS_PER_SECOND)

struct door {
	struct worker worker; /* as which it greets */
	uint64_t run;
	uint64_t boot;
	uint64_t export;
	unsigned number;
	_Atomic uint64_t ticked_at;
	_Atomic uint64_t awake_since;
};

static void accept_clients(struct server *server, struct server_listener *entry)
{
	struct link *link;
	int error = 0;

	for (int i = 0; !error && i < ACCEPTS_PER_TURN; i++) {
		error = entry->listener.accept(&entry->listener, &link);
		if (!error)
			server_adopt(server, link);
	}
	if (error == -EMFILE || error == -ENFILE || error == -ENOMEM || error == -ENOBUFS) {
		log_warning("can't take a new client: %s", strerror(-error));
		entry->paused = true;
		return;
	}
	if (error && error != -EAGAIN && error != -ECONNABORTED)
		log_warning("can't take a new client: %s",
			    verbs_explain(error) ?: strerror(-error));
	server_watch(server, EPOLL_CTL_MOD, entry->listener.fd, EPOLLIN, &entry->watched);
}

static int hear(struct server *server, struct connection *connection, const struct pulse *pulse,
		struct echo *echo)
{
	struct tenancies *tenancies = &server->sessions.tenancies;
	struct tenancy *tenancy = tenancy_get(tenancies, tenancy_id(pulse->key));

	if (!tenancy)
		return -ENOMEM;
	tenancy_put(tenancies, connection->tenancy);
	connection->tenancy = tenancy;
	tenancy->heard_at = echo->clock;
	if (pulse->flags & PULSE_STEADY)
		tenancy->is_steady = true;
	if (pulse->flags & PULSE_END)
		tenancy->has_ended = true;
	if (pulse->run == echo->run && pulse->until > tenancy->until)
		tenancy->until = pulse->until;
	echo->flags |= (tenancy->has_ended ? ECHO_ENDED : 0) |
		       (tenancy->running ? ECHO_RUNNING : 0) |
		       (tenancy->sessions ? ECHO_LINGERING : 0);
	return 0;
}

static uint32_t drain_flags(struct server *server)
{
	struct server_status status;

	if (!server->is_draining)
		return 0;
	sessions_count(&server->sessions, &status);
	return ECHO_DRAINING | (status.open_files ? 0 : ECHO_DRAINED);
}

static int answer_pulse(struct server *server, struct connection *connection,
			const struct frame *frame)
{
	const struct door *door = server->door;
	uint8_t body[PULSE_SIZE_MAX];
	struct wire wire = wire_over(body, sizeof(body));
	struct pulse pulse;
	struct echo echo = {
		.run = door->run,
		.clock = clock_now(),
		.boot = door->boot,
		.number = door->number,
		.flags = drain_flags(server),
	};
	int error = pulse_get(frame, &pulse);

	if (!error && pulse.key)
		error = hear(server, connection, &pulse, &echo);
	if (error)
		return error;

	bool is_ours = pulse.export == door->export || (pulse.flags & PULSE_END);

	if (is_ours)
		echo_put(&wire, &echo);
	connection->login_deadline = echo.clock + PULSE_GAP_MAX;

	const struct frame reply = {
		.id = frame->id,
		.type = OP_PULSE,
		.status = is_ours ? 0 : ENOENT,
		.body = body,
		.body_length = (uint32_t)wire_used(&wire),
	};

	return connection->link->ops->send(connection->link, &reply, 1, NULL) ? -ECONNRESET : 0;
}

static int show_in(struct server *server, struct connection *connection, const struct frame *frame)
{
	struct link *link = connection->link;
	int error = serve_greeting(&server->door->worker, connection, frame);

	connection->flushing = error == -EINPROGRESS;
	if (error && !connection->flushing)
		return error;
	link_probe_within(link, server->lease);
	epoll_ctl(server->door_epoll, EPOLL_CTL_DEL, link->fd, NULL);
	connection->watched.is_at_door = false;

	/* Frames may lie unread inside the link, so it is writability that brings its first turn.
	 */
	return server_watch(server, EPOLL_CTL_ADD, link->fd, EPOLLOUT, &connection->watched);
}

static int attend(struct server *server, struct connection *connection)
{
	struct link *link = connection->link;

	for (int i = 0; i < PULSES_PER_TURN; i++) {
		struct frame frame;
		int error = link->ops->receive(link, &frame, NULL);

		if (error == -EAGAIN)
			return server_watch(server, EPOLL_CTL_MOD, link->fd, EPOLLIN,
					    &connection->watched);
		if (!error && frame.type != OP_PULSE)
			return show_in(server, connection, &frame);
		error = error ?: answer_pulse(server, connection, &frame);
		if (error)
			return error;
	}
	return -ECONNRESET; /* no client sends so many in a row */
}

static void serve_event(struct server *server, struct watched *watched)
{
	if (watched->kind == WATCHED_LISTENER)
		accept_clients(server, container_of(watched, struct server_listener, watched));
	if (watched->kind != WATCHED_CONNECTION)
		return;

	struct connection *connection = container_of(watched, struct connection, watched);
	int error = attend(server, connection);

	if (error)
		connection_drop(server, connection, error);
}

static bool was_paused(const struct server *server, uint64_t now)
{
	return now >
	       server->door->ticked_at + max(server->lease * NS_PER_SECOND / 2, NS_PER_SECOND);
}

uint64_t door_awake_since(const struct server *server)
{
	uint64_t now = clock_now();

	return was_paused(server, now) ? now : server->door->awake_since;
}

static void *keep_door(void *argument)
{
	struct server *server = argument;
	struct epoll_event events[EVENTS_PER_TURN];

	while (!server->stopping) {
		int count = epoll_wait(server->door_epoll, events, EVENTS_PER_TURN, TICK_MS);
		uint64_t now = clock_now();

		if (was_paused(server, now))
			server->door->awake_since = now;
		server->door->ticked_at = now;
		for (int i = 0; i < count; i++)
			serve_event(server, events[i].data.ptr);
	}
	return NULL;
}

static void door_free(struct server *server)
{
	payload_destroy(&server->door->worker.payload);
	free(server->door);
	server->door = NULL;
}

int door_open(struct server *server, unsigned number)
{
	struct epoll_event stop = {.events = EPOLLIN, .data.ptr = &server->stop};

	if (epoll_ctl(server->door_epoll, EPOLL_CTL_ADD, server->stop_event, &stop) < 0)
		return -errno;

	struct door *door = calloc(1, sizeof(*door));

	if (!door || payload_init(&door->worker.payload)) {
		free(door);
		return -ENOMEM;
	}
	door->worker.server = server;
	door->run = random_id();
	door->boot = pulse_digest(server->boot_id, sizeof(server->boot_id));
	door->export = pulse_digest(server->export, strlen(server->export));
	door->number = number;
	door->ticked_at = clock_now();
	server->door = door;

	int error = -pthread_create(&door->worker.thread, NULL, keep_door, server);

	if (error)
		door_free(server);
	return error;
}

void door_close(struct server *server)
{
	if (!server->door)
		return;
	pthread_join(server->door->worker.thread, NULL);
	door_free(server);
}

/* One request of a logged-in client, from its frame to its reply. Writes go on in writes.c. */
#include <errno.h>

#include "core/setup/log.h"
#include "lwfs/server/exchange.h"
#include "lwfs/server/writes.h"

static const struct credential *rights_of(const struct server *server,
					  const struct session *session)
{
	return server->root_squash ? &session->squashed : &session->credential;
}

static int run(struct exchange *exchange)
{
	return exchange_run(exchange, &exchange->call);
}

static int receive_data(struct exchange *exchange)
{
	exchange->link_error = exchange_receive_whole(exchange);
	exchange->request.data = exchange->call.payload->memory;
	return exchange->link_error ? -EIO : 0;
}

static int run_with_data(struct exchange *exchange)
{
	int error = receive_data(exchange) ?: run_unless_fenced(exchange, &exchange->call);

	if (exchange->request.op == OP_APPEND)
		exchange_count(exchange, WRITING, exchange->reply.count);
	return error;
}

static int run_open(struct exchange *exchange)
{
	struct usage *usage = exchange->call.usage;
	int error = usage_take_file(usage);

	if (error)
		return error;
	error = exchange->request.op == OP_START ? run_with_data(exchange) : run(exchange);
	if (error) {
		usage_give_file(usage);
		return error;
	}
	exchange->reply.token = open_register(
		&exchange->server->sessions, exchange->session, exchange->call.open, usage,
		monitor_label(exchange->server->monitor, &exchange->request, &exchange->reply));
	return exchange->reply.token ? 0 : -ENOMEM;
}

/* It runs as whoever opened the destination. */
static int run_copy(struct exchange *exchange)
{
	struct sessions *sessions = &exchange->server->sessions;
	struct server_open *destination = open_get(sessions, exchange->request.other_token);

	if (!destination)
		return -ENOTOKEN;
	exchange->call.other_open = destination->file;
	exchange->call.credential = rights_of(exchange->server, destination->session);

	int error = run(exchange);

	open_put(sessions, destination);
	exchange_count(exchange, READING, exchange->reply.count);
	exchange_count(exchange, WRITING, exchange->reply.count);
	return error;
}

/* The borrower says what it has moved since it last asked. */
static int run_borrow(struct exchange *exchange)
{
	exchange_count(exchange, READING, exchange->request.floor);
	exchange_count(exchange, WRITING, exchange->request.position);
	return run(exchange);
}

/* The client goes on at another server, which must find all that was written here. */
static int run_close(struct exchange *exchange)
{
	struct sessions *sessions = &exchange->server->sessions;
	uint32_t flags = exchange->request.flags;
	struct request last = {.op = flags & CLOSE_SYNCED ? OP_FSYNC : OP_FLUSH};
	struct call call = exchange->call;

	open_revoke(sessions, exchange->request.token);
	if (!(flags & CLOSE_TO_MOVE))
		return 0;
	open_await_others(sessions, exchange->open);
	call.request = &last;
	return exchange_run(exchange, &call);
}

static int run_drain(struct exchange *exchange)
{
	bool drains = !(exchange->request.flags & DRAIN_ENDS);

	if (!server_is_administrator(exchange->server, exchange->session))
		return -EPERM;
	if (atomic_exchange(&exchange->server->is_draining, drains) != drains)
		log_info(drains ? "draining: clients are asked to move" : "no longer draining");
	return 0;
}

static int dispatch(struct exchange *exchange)
{
	switch (exchange->request.op) {
	case OP_OPEN:
	case OP_CREATE:
	case OP_START:
		return run_open(exchange);
	case OP_KEEP:
		return open_keep(&exchange->server->sessions, exchange->open, exchange->session,
				 exchange->request.flags);
	case OP_CLOSE:
		return run_close(exchange);
	case OP_SHUN:
		return peers_shun(exchange->server->peers, &exchange->request);
	case OP_DRAIN:
		return run_drain(exchange);
	case OP_WRITE:
	case OP_WRITE_STAGED:
		return run_write(exchange);
	case OP_APPEND:
	case OP_SETXATTR:
	case OP_ASK:
	case OP_CHANGE:
	case OP_MANAGE:
	case OP_MOVE:
		return run_with_data(exchange);
	case OP_WATCH:
		return receive_data(exchange)
			       ?: monitor_answer(exchange->server->monitor, exchange->session,
						 &exchange->call);
	case OP_FENCE:
		return raise_fence(exchange->open, exchange->request.epoch);
	case OP_COPY:
		return run_copy(exchange);
	case OP_BORROW:
		return run_borrow(exchange);
	default:
		return run(exchange);
	}
}

static int execute(struct exchange *exchange)
{
	struct sessions *sessions = &exchange->server->sessions;

	if (!op_takes_token(exchange->request.op))
		return dispatch(exchange);
	exchange->open = open_get(sessions, exchange->request.token);
	if (!exchange->open)
		return -ENOTOKEN;
	if (exchange->request.op == OP_CLOSE)
		monitor_closing(exchange->server->monitor, exchange->open);
	exchange->call.open = exchange->open->file;
	exchange->call.credential = rights_of(exchange->server, exchange->open->session);

	int error = dispatch(exchange);

	if (error == -ENOTOKEN && exchange->request.op != OP_COPY) /* the back end has lost it */
		open_revoke(sessions, exchange->request.token);
	open_put(sessions, exchange->open);
	return error;
}

/* Executes the request between two readings of the clock, and tells the monitor. */
static int execute_watched(struct exchange *exchange, struct connection *connection)
{
	struct monitor *monitor = exchange->server->monitor;
	struct event *event = &exchange->event;
	uint64_t started = monitor ? clock_now() : 0;
	uint64_t queued_at = connection->queued_at ?: started;

	connection->queued_at = 0;
	event->error = execute(exchange);
	if (exchange->request.op == OP_READ && !event->error)
		exchange_count(exchange, READING, exchange->call.payload->length);
	if (monitor) {
		event->request = &exchange->request;
		event->wait_ns = started - min(queued_at, started);
		event->service_ns = clock_now() - started;
		monitor_count(monitor, exchange->session, event);
	}
	return event->error;
}

static bool is_admitted(struct server *server, struct connection *connection,
			struct exchange *exchange)
{
	if (server->throttle &&
	    !throttle_admit(server->throttle, &connection->passage, &exchange->request))
		return false;
	exchange->was_parked = connection->passage.asker;
	if (exchange->request.op == OP_BORROW)
		exchange->reply.offset =
			server->throttle ? connection->passage.bytes : QUOTA_UNLIMITED;
	return true;
}

/* Runs the request, and leaves its reply in the channel and in the payload. */
static int answer(struct worker *worker, struct connection *connection, const struct frame *frame)
{
	struct server_channel *channel = connection->channel;
	struct exchange exchange = {
		.server = worker->server,
		.link = connection->link,
		.session = channel->session,
		.stall = {.server = worker->server, .connection = connection},
		.is_unanswered = frame->flags & FRAME_NO_REPLY,
		.call = {.request = &exchange.request,
			 .reply = &exchange.reply,
			 .credential = rights_of(worker->server, channel->session),
			 .is_local = connection->link->is_local,
			 .usage = connection->usage,
			 .is_administrator =
				 server_is_administrator(worker->server, channel->session),
			 .payload = &worker->payload},
	};

	if (request_decode(frame, &exchange.request))
		return -EPROTO;
	if (!is_admitted(worker->server, connection, &exchange))
		return -EPARKED;
	if (exchange_check_wanted(&exchange))
		return -ECONNRESET;
	counter_add(&worker->server->counters, COUNT_REQUESTS, 1);

	enum op op = exchange.request.op;
	int error = execute_watched(&exchange, connection);

	if (exchange.link_error)
		return exchange.link_error;
	if (error || !(op_returns_data(op) || op == OP_BORROW))
		payload_clear(&worker->payload);
	connection->passage.has_succeeded = !error;
	connection->passage.moved =
		error ? 0 : exchange.event.bytes[READING] + exchange.event.bytes[WRITING];
	channel->last = (struct frame){
		.id = frame->id,
		.type = frame->type,
		.status = -error > STATUS_MAX ? EIO : (uint32_t)-error,
		.body = channel->last_body,
		.body_length =
			error ? 0 : (uint32_t)reply_encode(op, &exchange.reply, channel->last_body),
	};
	return 0;
}

int serve_request(struct worker *worker, struct connection *connection, const struct frame *frame)
{
	struct server_channel *channel = connection->channel;
	bool is_retry = frame->id && frame->id == channel->last.id &&
			frame->type == channel->last.type && !op_returns_data(frame->type);

	if (channel->evicted)
		return -ECONNRESET;
	if (frame->type == OP_INTRODUCE || frame->type == OP_USAGE)
		return monitor_hear(worker->server->monitor, channel->session, frame);
	if (frame->type == OP_JOIN)
		return session_join(&worker->server->sessions, channel->session, frame);
	payload_clear(&worker->payload);

	int error = is_retry ? 0 : answer(worker, connection, frame);

	if (!error && !(frame->flags & FRAME_NO_REPLY))
		error = connection->link->ops->reply(connection->link, &channel->last,
						     &worker->payload);
	if (worker->payload.has_descriptor)
		payload_clear(&worker->payload);
	return error;
}

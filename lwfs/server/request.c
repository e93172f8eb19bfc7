/* One request of a logged-in client, from its frame to its reply. */
#include <errno.h>

#include "core/setup/log.h"
#include "lwfs/server/internal.h"
#include "lwfs/server/monitor/monitor.h"
#include "lwfs/server/stall.h"

struct exchange {
	struct server *server;
	struct link *link;
	struct session *session;
	struct request request;
	struct reply reply;
	struct call call;
	struct server_open *open;
	struct stall stall;
	int link_error;
	struct event event;
	bool was_parked; /* and its client awaits the reply, unless it has given up */
	bool is_unanswered;
};

static void count_bytes(struct exchange *exchange, enum direction direction, uint64_t bytes)
{
	exchange->event.bytes[direction] += bytes;
	counter_add(&exchange->server->counters,
		    direction == READING ? COUNT_READ_BYTES : COUNT_WRITE_BYTES, bytes);
}

static const struct credential *rights_of(const struct server *server,
					  const struct session *session)
{
	return server->root_squash ? &session->squashed : &session->credential;
}

/* A client that is still there connects again and repeats it, or finds a staged write missing. */
static int drop_request(struct exchange *exchange)
{
	if (!exchange->is_unanswered)
		exchange->link_error = -ECONNRESET;
	return -ECANCELED;
}

/* A client whose promise has run out may have gone on at another server. */
static int run_call(struct exchange *exchange, struct call *call)
{
	struct backend *backend = exchange->server->backend;
	struct session *session = exchange->session;

	call->bound = session->is_bound && call->request->op != OP_READ ? session->tenancy : NULL;
	call->is_unwatched = session->tenancy && !session->tenancy->is_steady;
	if (!call->bound)
		return backend->run(backend, call);
	if (!tenancy_enter(call->bound))
		return drop_request(exchange);

	int error = backend->run(backend, call);

	tenancy_leave(call->bound);

	/* The back end may have given up for that reason. */
	if (error == -EIO && request_is_repeatable(&exchange->request) &&
	    tenancy_has_lapsed(call->bound))
		return drop_request(exchange);
	return error;
}

static int run(struct exchange *exchange)
{
	return run_call(exchange, &exchange->call);
}

/* No write from before a fence runs once that is answered. */
static int run_unless_fenced(struct exchange *exchange, struct call *call)
{
	if (!exchange->request.epoch || !exchange->open)
		return run_call(exchange, call);

	LOCKED(&exchange->open->staging);
	return exchange->request.epoch < exchange->open->fence ? -ECANCELED
							       : run_call(exchange, call);
}

static int raise_fence(struct server_open *open, uint64_t epoch)
{
	LOCKED(&open->staging);
	open->fence = max(open->fence, epoch);
	return 0;
}

/* Writes the payload, which belongs `at` bytes into the request. Adds to `count` what it wrote. */
static int write_piece(struct exchange *exchange, uint64_t at, uint64_t *count)
{
	struct call call = exchange->call;
	struct request piece = {
		.op = OP_WRITE,
		.token = exchange->request.token,
		.offset = exchange->request.offset + at,
		.data_length = (uint32_t)call.payload->length,
	};

	call.request = &piece;

	int error = run_unless_fenced(exchange, &call);
	size_t written = piece.data_length - call.payload->length;

	*count += written;
	count_bytes(exchange, WRITING, written);
	return error;
}

/*
 * Staged bytes may arrive twice, by different connections: from their writer, and from the mount
 * when it can't wait for the writer. Each is written once and in order, whichever comes first.
 */
static int write_staged_piece(struct exchange *exchange, uint64_t at)
{
	struct server_open *open = exchange->open;
	struct payload *payload = exchange->call.payload;
	uint64_t position = exchange->request.position + at;
	int error = 0;

	LOCKED(&open->staging);
	open->applied = max(open->applied, exchange->request.floor);
	if (position > open->applied)
		return -ECANCELED; /* one before it failed */

	uint64_t known = open->applied - position;

	if (known < payload->length) {
		error = payload_skip(payload, known);
		if (!error)
			error = write_piece(exchange, at + known, &open->applied);
	}
	exchange->reply.offset = open->applied;
	return error;
}

/* What its caller gave up on must not take effect minutes later. */
static int check_still_wanted(struct exchange *exchange)
{
	struct link *link = exchange->link;

	return exchange->was_parked && link->ops->has_ended(link) ? -ECONNRESET : 0;
}

/* The news that a client has hung up comes behind its data. */
static int receive_whole(struct exchange *exchange)
{
	struct link *link = exchange->link;

	return link->ops->receive_bulk(link, exchange->call.payload->memory,
				       exchange->request.data_length, stall_begin(&exchange->stall))
		       ?: check_still_wanted(exchange);
}

static int run_write(struct exchange *exchange)
{
	struct link *link = exchange->link;
	struct payload *payload = exchange->call.payload;
	bool staged = exchange->request.op == OP_WRITE_STAGED;
	uint64_t at = 0;
	int error;

	do {
		if (exchange->was_parked)
			payload_filled(payload, exchange->request.data_length);
		exchange->link_error =
			exchange->was_parked
				? receive_whole(exchange)
				: link->ops->receive_piece(link, payload,
							   stall_begin(&exchange->stall));
		if (exchange->link_error)
			return -EIO;

		size_t length = payload->length;

		error = staged ? write_staged_piece(exchange, at)
			       : write_piece(exchange, at, &exchange->reply.count);
		at += length;
	} while (!error && at < exchange->request.data_length);
	return exchange->reply.count ? 0 : error;
}

static int receive_data(struct exchange *exchange)
{
	exchange->link_error = receive_whole(exchange);
	exchange->request.data = exchange->call.payload->memory;
	return exchange->link_error ? -EIO : 0;
}

static int run_with_data(struct exchange *exchange)
{
	int error = receive_data(exchange) ?: run_unless_fenced(exchange, &exchange->call);

	if (exchange->request.op == OP_APPEND)
		count_bytes(exchange, WRITING, exchange->reply.count);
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
	count_bytes(exchange, READING, exchange->reply.count);
	count_bytes(exchange, WRITING, exchange->reply.count);
	return error;
}

/* The borrower says what it has moved since it last asked. */
static int run_borrow(struct exchange *exchange)
{
	count_bytes(exchange, READING, exchange->request.floor);
	count_bytes(exchange, WRITING, exchange->request.position);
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
	return run_call(exchange, &call);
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
		count_bytes(exchange, READING, exchange->call.payload->length);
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
	if (check_still_wanted(&exchange))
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

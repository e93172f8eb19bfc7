/* Counting one request. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "lwfs/server/internal.h"
#include "lwfs/server/monitor/internal.h"

static enum request_kind kind_of(enum op op)
{
	switch (op) {
	case OP_READ:
		return KIND_READ;
	case OP_WRITE:
	case OP_WRITE_STAGED:
	case OP_APPEND:
	case OP_COPY:
		return KIND_WRITE;
	case OP_FSYNC:
		return KIND_SYNC;
	case OP_LOOKUP:
	case OP_GETATTR:
	case OP_FSTAT:
	case OP_READLINK:
	case OP_STATFS:
	case OP_GETXATTR:
	case OP_LISTXATTR:
	case OP_SEEK:
		return KIND_STAT;
	case OP_OPEN:
		return KIND_OPEN;
	case OP_CREATE:
	case OP_MAKE:
	case OP_LINK:
		return KIND_CREATE;
	case OP_FLUSH:
	case OP_CLOSE:
		return KIND_CLOSE;
	case OP_UNLINK:
	case OP_RMDIR:
		return KIND_REMOVE;
	case OP_RENAME:
		return KIND_RENAME;
	case OP_READDIR:
		return KIND_LIST;
	case OP_SETATTR:
	case OP_SETXATTR:
	case OP_REMOVEXATTR:
	case OP_TRUNCATE:
	case OP_FALLOCATE:
		return KIND_CHANGE;
	case OP_LOCK:
	case OP_TEST_LOCK:
	case OP_FLOCK:
		return KIND_LOCK;
	default:
		return KIND_OTHER;
	}
}

/* As against an answer that programs expect, such as ENOENT. */
static bool is_failure(int error)
{
	return error == -EIO || error == -ENOSPC || error == -EDQUOT || error == -ENOMEM ||
	       error == -EMFILE || error == -ENFILE || error == -EROFS;
}

static void count_time(struct times *times, uint64_t ns)
{
	meter_count(&times->buckets[time_bucket_of(ns)], 1);
	meter_count(&times->total_ns, ns);
}

static void count_bytes(struct meter *meter, const struct event *event, enum direction direction)
{
	uint64_t bytes = event->bytes[direction];

	if (!bytes)
		return;
	meter_count(&meter->bytes[direction], bytes);
	if (event->request->op == OP_BORROW) {
		meter_count(&meter->lent_bytes[direction], bytes);
		return;
	}
	meter_count(&meter->sizes[direction][size_class_of(bytes)], 1);
	meter_count(&meter->sized_bytes[direction], bytes);
}

void monitor_count(struct monitor *monitor, struct session *session, const struct event *event)
{
	enum request_kind kind = kind_of(event->request->op);
	bool is_idle = kind == KIND_OTHER && event->request->op != OP_BORROW && !session->tap;

	/* Asking how things are makes no job. */
	if (event->request->op == OP_WATCH || is_idle)
		return;

	struct tap *tap = monitor_tap(monitor, session, "");

	if (!tap)
		return;
	meter_count(&tap->live.requests[kind], 1);
	meter_count(&tap->live.failures, is_failure(event->error));
	count_bytes(&tap->live, event, READING);
	count_bytes(&tap->live, event, WRITING);
	if (kind != KIND_OTHER) {
		unsigned class = kind > KIND_OTHER ? CLASS_METADATA : (unsigned)kind;

		count_time(&tap->live.wait[class], event->wait_ns);
		count_time(&tap->live.service[class], event->service_ns);
	}
	if (!tap->is_dirty)
		tap->is_dirty = true;
}

/* The kernel knows it for TCP, in ticks of a few milliseconds. Their errors cancel in the mean. */
void monitor_note_queued(struct connection *connection)
{
	struct tcp_info info;

	if (connection->channel && !connection->flushing &&
	    getsockopt(connection->link->fd, IPPROTO_TCP, TCP_INFO, &info,
		       &(socklen_t){sizeof(info)}) == 0)
		connection->queued_at = clock_now() - info.tcpi_last_data_recv * NS_PER_MS;
}

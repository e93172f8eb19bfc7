/*
 * The monitor sees what a server does for each account, and hears from clients what their programs
 * did. It answers `spillway top` and `spillway report`, serves /metrics, and keeps job records.
 * docs/monitoring.md has the whole picture.
 */
#pragma once

#include "core/setup/role.h"
#include "lwfs/server/session.h"
#include "lwfs/usage.h"

struct connection;
struct server;
struct monitor;

/* Comes before the server listens. `role` outlives the monitor. */
int monitor_start(struct server *server, const struct server_role *role, struct problem *problem);

/* Serves /metrics, or warns that it can't. Follows listening, so a second daemon fails at that. */
void monitor_export(struct server *server, const struct server_role *role,
		    const struct service_config *service);

/* Saves every record. No request is under way, and `monitor` may be NULL. */
void monitor_stop(struct monitor *monitor);

/* One request that has run. */
struct event {
	const struct request *request;
	uint64_t bytes[DIRECTIONS];
	uint64_t wait_ns;
	uint64_t service_ns;
	int error;
};

/* It takes no lock, except at a session's first. */
void monitor_count(struct monitor *monitor, struct session *session, const struct event *event);

/* For a connection that is taken up while all threads are busy: finds how long it has waited. */
void monitor_note_queued(struct connection *connection);

/* Takes an INTRODUCE or a USAGE, which get no reply. `monitor` may be NULL. Gives -EPROTO. */
int monitor_hear(struct monitor *monitor, struct session *session, const struct frame *frame);

/* What an open's file is called in records. The caller frees it. It may be NULL. */
struct file_label *monitor_label(const struct monitor *monitor, const struct request *request,
				 const struct reply *reply);

/* Comes before a token is revoked, since a note about it may still be on its way. */
void monitor_closing(struct monitor *monitor, const struct server_open *open);

/* Answers a WATCH, into the call's payload. */
int monitor_answer(struct monitor *monitor, const struct session *session, struct call *call);

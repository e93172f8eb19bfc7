/* What a daemon owes to whoever started it. */
#pragma once

#include <signal.h>
#include <sys/types.h>

#include "core/problem.h"

/* Tells systemd, or `spillway up`, "READY=1" and the like through $NOTIFY_SOCKET, if it is set. */
void daemon_notify(const char *state);

/*
 * Writes the process id to `path` and keeps the file locked (flock) for as long as the process
 * lives, so that a reader can tell a live daemon from a reused id. Gives -EBUSY if one holds it.
 */
int daemon_hold_pid_file(const char *path, struct problem *problem);

/* Returns the id of the live process that holds `path`, 0 if none does, or a negative errno. */
pid_t daemon_pid_file_holder(const char *path);

/* Raises the soft limit on descriptors to the hard one, and returns it. */
size_t daemon_raise_file_limit(void);

/* Blocks and returns SIGHUP, SIGINT and SIGTERM. Ignores the signals that a write can bring. */
sigset_t daemon_block_signals(void);

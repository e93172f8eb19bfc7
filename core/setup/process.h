/* Starting and stopping other processes. They are held by pidfd, so a reused id is never hit. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "core/problem.h"

/* Waits until `fd` can be read, as a pidfd can once its process has ended. False at `deadline`. */
bool await_readable(int fd, uint64_t deadline);

/*
 * Starts argv[0] in a session of its own, in "/", with default signals, and with no descriptor of
 * ours but `output` as its stdout and stderr. Returns its id, or a negative errno.
 */
pid_t process_spawn(const char *const argv[], int output);

/* Returns a pidfd for the process that holds `pid_file`. Gives -ESRCH if none does. */
int process_find(const char *pid_file);

/* Lets the holder of `pid_file` go on, if it was stopped. */
void process_resume(const char *pid_file);

/*
 * Ends whoever holds each of `pid_files`, by force after a while, and removes the files. Returns
 * when they have all gone. After a failure it goes on with the rest. Adds to `*stopped`, if given.
 */
int process_stop(char *const pid_files[], size_t count, size_t *stopped, struct problem *problem);

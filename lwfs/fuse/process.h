/* What /proc tells of the thread behind a request. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "lwfs/handshake.h"

/* $SPILLWAY_JOB, else $SLURM_JOB_ID, else "". It waits if the process is in the middle of exec. */
void process_job(pid_t thread, char job[JOB_NAME_SIZE]);

/* The signals that are pending and not blocked, with bit 0 for signal 1. */
uint64_t process_signals(pid_t thread);

/* Whether any of those ends it. One that dumps core, or came behind another, shows as itself. */
bool process_would_die(pid_t thread, uint64_t signals);

/* Returns the id of the thread's process, and gives its name; "" if it has gone. */
pid_t process_name(pid_t thread, char *name, size_t size);

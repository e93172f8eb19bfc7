/* The programs and the mount table that a node's mounts rely on. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "core/problem.h"

#define ROFS_FUSE_TYPE "fuse.rofs"

/* Runs a program to its end, for a minute at most. If it fails, `problem` has its last line. */
int tool_run(const char *const argv[], struct problem *problem);

/* The same with another limit, in nanoseconds; 0 for none. */
int tool_run_for(const char *const argv[], uint64_t patience, struct problem *problem);

/* Whether anything is mounted on `point`. It asks no file system. */
bool is_mounted(const char *point);

/* Whether what is on top there is a FUSE mount of that user's. */
bool is_mounted_by(const char *point, uid_t user);

/* With `lazily`, a mount that is in use lives on, out of sight. Otherwise that gives -EBUSY. */
int detach(const char *point, bool lazily, struct problem *problem);

/* Ends the kernel initiator's session with `target` at `portal`, and has it forget them. */
int iscsiadm_forget(const char *target, const char *portal, struct problem *problem);

/* Runs iscsiadm on that record, with up to two more words. */
int iscsiadm(const char *target, const char *portal, const char *first, const char *second,
	     struct problem *problem);

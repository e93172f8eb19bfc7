/* What stands behind a connection's handle, and the POSIX edge of every call. */
#pragma once

#include <errno.h>
#include <hadafs.h>

#include "hadafs/client/bridge.h"
#include "hadafs/client/lanes.h"

struct hadafs {
	struct config config;
	struct bridge bridge;
	struct lanes lanes;
	bool strict;
	_Atomic mode_t umask;

	/* These lists are under one mutex for the whole process, which fork holds. */
	struct hadafs_file *files;
	struct hadafs *prev, *next;
};

/* As hadafs_connect(). A `group` or a `mount` path that is not NULL replaces the config's. */
struct hadafs *connection_open(const char *config, const char *group, const char *mount,
			       struct problem *problem);

void connection_add_file(struct hadafs_file *file);
void connection_remove_file(struct hadafs_file *file);

/* Makes a request that has no token, after every write that the connection has accepted. */
int connection_ask(struct hadafs *fs, const struct request *request, struct reply *reply);

/* Turns a negative errno into -1 and errno. */
static inline int64_t outcome(int64_t result)
{
	if (result >= 0)
		return result;
	errno = (int)-result;
	return -1;
}

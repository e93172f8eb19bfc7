/* The servers and mounts that a set of configs calls for, and how each of them is. */
#pragma once

#include "core/setup/files.h"
#include "spillway/parts.h"

struct member {
	char name[48]; /* "lwfsd-0", "mount-lwfs-1": also that of its pid file and log */
	const struct part *part;
	const struct config *config;
	size_t index;		 /* of the server, or of the node */
	const struct host *host; /* a server has this... */
	const char *mount_path;	 /* ...and a mount, this */
	bool started;		 /* by this command */

	/* From the last survey. */
	int error;
	json_t *report;		/* if there is no error */
	struct problem problem; /* if there is one */
};

struct roster {
	struct member *members; /* the servers, then the mounts */
	size_t server_count;
	size_t count;
};

/* The servers of nodes[0] and the mounts of every node. The configs must outlive the roster. */
int roster_create(struct roster *roster, const struct config *nodes, size_t node_count,
		  struct problem *problem);
void roster_free(struct roster *roster);

/* A server's "host:port", or a mount's path. */
struct path member_place(const struct member *member);
struct path member_pid_file(const struct member *member);

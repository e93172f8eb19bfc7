/* One member of a HADAFS group: its store, its part of the mesh, and a bridge for its clients. */
#pragma once

#include "core/key.h"
#include "core/problem.h"
#include "hadafs/map.h"
#include "lwfs/server/backend.h"

struct hadafs_settings {
	const char *group; /* the one that the servers found, if all their stores are new */
	const char *store; /* a directory on the SSD, which is made if its parent exists */
	unsigned number;   /* of this member */
	unsigned count;	   /* of servers, in any group or none */
	const struct address *mesh; /* where each listens for the others */

	/* Adds to `mesh` the servers that the config has gained, and returns the new count. */
	unsigned (*recount)(const struct hadafs_settings *settings, unsigned count);
	const char *config;

	struct key key;
	unsigned patience; /* seconds to wait for a member that is away */
	unsigned lease;	   /* seconds, as in [cluster]... */
	unsigned failover; /* ...and so is this */
	unsigned threads;
	const char *global;		  /* where files are staged to and from, or NULL */
	atomic_bool global_squashes_root; /* a reload changes this and the next */
	atomic_bool global_is_read_only;
	bool pass_descriptors;
};

/* Says whether hadafs_open() would take the store. It changes nothing, and heeds no lock. */
int hadafs_check(const struct hadafs_settings *settings, struct problem *problem);

/* Opens the store, joins the mesh, and gives the back end for a server loop. It starts threads. */
int hadafs_open(const struct hadafs_settings *settings, struct backend **bridge,
		struct problem *problem);

/* The name that clients must ask for. */
const char *hadafs_export(struct backend *bridge);

/* Whether it has gone to another group, and must be closed and opened again. */
bool hadafs_is_outdated(struct backend *bridge);

/* Ends all waits for other members, so that the server loop can stop. */
void hadafs_interrupt(struct backend *bridge);

/* Comes after the server loop has stopped. */
void hadafs_close(struct backend *bridge);

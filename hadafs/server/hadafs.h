/* One member of a HADAFS group: its store, its part of the mesh, and a bridge for its clients. */
#pragma once

#include "core/key.h"
#include "core/problem.h"
#include "lwfs/server/backend.h"

#define GROUP_MEMBERS_MAX 1024
#define GROUP_NAME_MAX 63

struct hadafs_settings {
	const char *group;
	const char *store; /* a directory on the SSD, which is made if its parent exists */
	unsigned number;   /* of this member */
	unsigned count;
	const struct address *mesh; /* where each member listens for the others */
	struct key key;
	unsigned patience; /* seconds to wait for a member that is away */
	unsigned threads;
	const char *global; /* where files are staged to and from, or NULL */
	bool global_squashes_root;
	bool pass_descriptors;
};

/* Says whether hadafs_open() would take the store. It changes nothing, and heeds no lock. */
int hadafs_check(const struct hadafs_settings *settings, struct problem *problem);

/* Opens the store, joins the mesh, and gives the back end for a server loop. It starts threads. */
int hadafs_open(const struct hadafs_settings *settings, struct backend **bridge,
		struct problem *problem);

/* Ends all waits for other members, so that the server loop can stop. */
void hadafs_interrupt(struct backend *bridge);

/* Comes after the server loop has stopped. */
void hadafs_close(struct backend *bridge);

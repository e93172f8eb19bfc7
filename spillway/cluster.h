/*
 * A whole cluster in one directory, as `spillway up` lays it out. The directory itself is node 0,
 * and its spillway.conf is also the servers'. Every further node has a nodeK/ with its own.
 */
#pragma once

#include "core/setup/config.h"
#include "core/setup/files.h"

#define CLUSTER_MAX_SERVERS 256
#define CLUSTER_MAX_NODES 256
#define CLUSTER_STORES "ssd" /* the directory that holds HADAFS's stores */

struct cluster {
	char *directory; /* absolute, with no symbolic links */
	int lock;	 /* keeps out every other up and down; -1 until it is taken */
	size_t node_count;
	struct config nodes[CLUSTER_MAX_NODES];
};

/*
 * Finds the cluster in `directory` and waits for its lock. With `create`, the directory may be
 * new, or have no spillway.conf yet. The caller calls cluster_close(), even after a failure.
 */
int cluster_open(struct cluster *cluster, const char *directory, bool create,
		 struct problem *problem);
void cluster_close(struct cluster *cluster);

/* Reads the config of every node. */
int cluster_load(struct cluster *cluster, struct problem *problem);

/* Gives -EEXIST if `config` is some other cluster's. */
int cluster_check_config(const char *directory, const struct config *config,
			 struct problem *problem);

/* Refuses a -c that names anything but the cluster's own config. Returns an exit status, or 0. */
int cluster_check_option(const char *command, const char *directory, const char *config);

/* The directory whose main config `config` is, if `spillway up` made it. Otherwise false. */
bool cluster_of_config(const struct config *config, struct path *directory);

size_t cluster_count_nodes(const char *directory);

/* The file `name` of a node. */
struct path cluster_node_path(const char *directory, size_t node, const char *name);
struct path cluster_config_path(const char *directory, size_t node);

/* The store that `spillway up` gives a server, among the `stores` of its kind. */
struct path cluster_store_path(const char *directory, const char *stores, size_t server);

/* A file that exists while the cluster is meant to run without its mounts. */
struct path cluster_no_mount_path(const struct config *config);

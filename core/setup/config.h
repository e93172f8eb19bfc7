/* spillway.conf, which every daemon and command of a cluster reads. See spillway.conf(5). */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "core/setup/hostlist.h"
#include "core/setup/log.h"
#include "core/setup/path.h"

#define CONFIG_DEFAULT_PATH "/etc/spillway.conf"
#define LWFS_DEFAULT_PORT 7100
#define HADAFS_DEFAULT_PORT 7200
#define ROFS_DEFAULT_PORT 3260
#define METRICS_PORT_OFFSET 2 /* from a server's own port */
#define FAILOVER_MAX 3600     /* seconds */
#define CONFIG_GROUP_MAX 63   /* bytes in a name */

/* A file in run_dir, while a cluster that `spillway up` started is meant to have no mounts. */
#define NO_MOUNT_FILE "no-mount"

enum consistency {
	CONSISTENCY_CLOSE,
	CONSISTENCY_STRICT,
	CONSISTENCY_ASYNC,
};

/* [cluster] */
struct cluster_config {
	char *key;	 /* the key file; /etc/spillway/key */
	char *run_dir;	 /* pid files and the servers' Unix sockets; /run/spillway */
	char *log_dir;	 /* NULL: daemons log to stderr, mounts to syslog */
	char *state_dir; /* what servers keep over a restart; /var/lib/spillway */
	enum log_level log_level;
	bool munge;
	char *munge_socket; /* NULL: where MUNGE has it */

	/* No file sets this. A command does, in a copy, to get its tickets for another user. */
	const struct credential *acts_for;

	enum transport transport;
	long node;	 /* this node's number, which picks its server; -1: go by the host name */
	unsigned lease;	 /* seconds that a session outlives its last connection; 60 */
	bool fuse;	 /* whether this node mounts; yes */
	bool monitoring; /* yes */
	bool metrics;	 /* whether daemons serve /metrics; no */
	char *metrics_token;  /* the file; NULL if not set */
	unsigned record_days; /* that a job's record is kept; 30 */
	unsigned spin_us;     /* how long a thread polls before it sleeps; 100 */
	unsigned failover;    /* seconds after which a client leaves a silent server; 5 */
	bool avoid_unhealthy; /* whether new work keeps off ailing servers; yes */
};

/* One entry of `servers`, with what its own section, as [lwfsd-N], overrides. */
struct server_config {
	struct host listen; /* its entry in `servers` */
	union {
		char *path;  /* where lwfsd has the export mounted; `export` */
		char *store; /* hadafsd's or rofsd's; `store` */
	};
};

/* What [lwfs] and [hadafs] both have. [rofs] has some of it. */
struct service_config {
	struct hostlist servers;
	struct hostlist metrics_hosts; /* empty if not set; see metrics_host() */
	struct server_config *server;  /* servers.count of them */
	char *mount;		       /* this node's mount path; NULL if not set */
	enum consistency consistency;
	bool root_squash;    /* yes */
	unsigned threads;    /* the most requests that a server runs at once; 128 */
	uint64_t read_ahead; /* bytes; 4 MiB */

	/* See core/setup/usage.h. */
	char *allow;
	unsigned connections_per_user;
	unsigned open_files_per_user;

	char *fence_command; /* NULL if not set */
};

/* [lwfs] */
struct lwfs_config {
	struct service_config service;
	bool read_only;
	char *export;		      /* NULL if not set */
	uint64_t forwarder_bandwidth; /* bytes a second; 1 GiB */
};

/* [hadafs] */
struct hadafs_config {
	struct service_config service;
	struct hostlist mesh;  /* empty if not set; see hadafs_mesh_host() */
	char *group;	       /* "default" */
	char *store;	       /* NULL if not set */
	unsigned patience;     /* seconds to wait for a member that is away; 30 */
	bool pass_descriptors; /* no */
};

enum initiator_choice {
	INITIATOR_AUTO,
	INITIATOR_KERNEL,
	INITIATOR_FUSE,
};

/* [rofs] */
struct rofs_config {
	struct service_config service;
	char *store;		/* NULL if not set */
	char *sources;		/* images are built from below here; NULL: [lwfs] export */
	char *allow_initiators; /* patterns of iSCSI names; NULL: every name */
	enum initiator_choice initiator;
	unsigned patience; /* seconds that a read waits while no server answers; 60 */
	unsigned builds;
	unsigned images_per_user;
	uint64_t space_per_user;
};

struct config {
	char *path; /* absolute; NULL if there is no file */
	struct cluster_config cluster;
	struct lwfs_config lwfs;
	struct hadafs_config hadafs;
	struct rofs_config rofs;
};

/*
 * Reads `path`; if that is NULL, $SPILLWAY_CONF, else /etc/spillway.conf. With `optional`, a
 * missing /etc/spillway.conf gives the defaults. Relative paths in the file are taken from its
 * directory. On success the caller frees `config` with config_free().
 */
int config_load(const char *path, bool optional, struct config *config, struct problem *problem);

/* The same for `size` bytes, as if read from `path`. With no path, it gives the defaults. */
int config_parse(const char *path, const char *text, size_t size, struct config *config,
		 struct problem *problem);
void config_free(struct config *config);

static inline const struct service_config *lwfs_service(const struct config *config)
{
	return &config->lwfs.service;
}

static inline const struct service_config *hadafs_service(const struct config *config)
{
	return &config->hadafs.service;
}

static inline const struct service_config *rofs_service(const struct config *config)
{
	return &config->rofs.service;
}

/* Whether this node mounts nothing, by its config or by NO_MOUNT_FILE. */
bool config_mounts_nothing(const struct config *config);

/* Where the rest of the group reaches hadafsd-`index`. */
struct host hadafs_mesh_host(const struct hadafs_config *hadafs, size_t index);

/* Where server `index` of a service serves /metrics. False if it does not. */
bool metrics_host(const struct config *config, const struct service_config *service, size_t index,
		  struct host *host);

/* The Unix socket of a server, such as "hadafsd" 0, on that server's own node. */
struct path server_socket_path(const struct config *config, const char *name, size_t index);

/* Reads "close", "strict" or "async", in any letter case. */
int consistency_parse(const char *text, enum consistency *consistency);
const char *consistency_name(enum consistency consistency);

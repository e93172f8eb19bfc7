/* The FUSE front end: one mount, which forwards to the servers of one export. */
#pragma once

#define FUSE_USE_VERSION 312
#include <fuse_lowlevel.h>

#include "core/counters.h"
#include "core/setup/issuer.h"
#include "lwfs/bypass.h"
#include "lwfs/client/client.h"

struct mount_settings {
	const char *type;   /* "lwfs" or "hadafs" */
	const char *source; /* as /proc/mounts shows it */
	const char *point;  /* absolute */
	const char *kernel_options;
	const struct hostlist *servers;
	unsigned home;		/* the one that this node uses when all is well */
	unsigned spread;	/* see struct servers */
	unsigned answered;	/* the one that the probe found... */
	struct host server;	/* ...its name... */
	struct address address; /* ...and its address */
	unsigned failover;	/* seconds */
	unsigned patience;	/* seconds until a soft mount gives up; 0 for a hard one */
	unsigned lease;
	struct address lender; /* the server's Unix socket, if it may lend descriptors there */
	const char *export;
	char node[NODE_NAME_SIZE];
	struct issuer issuer;
	struct file_id root;
	const char *consistency; /* as the status reports it */
	bool strict;
	uint64_t read_ahead;
};

/* Each part keeps its own state. */
struct mount {
	struct mount_settings settings;
	struct fuse_session *session;
	struct counters counters;
	dev_t device;
	uint64_t offered; /* the flags of the kernel's INIT */
	bool answering_init;
	sem_t initialized; /* the kernel has taken the answer */
	pid_t guard;
	atomic_bool is_parting; /* it is closing what is still open, and then ends */
	atomic_bool is_ending;
	atomic_uint notifying; /* the threads that are telling the kernel to drop something */

	struct board *board;
	struct board_keeper *board_keeper;
	struct control *control;
	struct loop *loop;
	struct moves *moves;
	struct nodes *nodes;
	struct routing *routing;
	struct stages *stages;
	struct users *users;

	pthread_mutex_t unlocking;
	pthread_cond_t unlocked; /* a lock of this node's was given up */
};

/* Returns when the mount answers. The caller has blocked SIGINT, SIGTERM and SIGHUP. */
int mount_start(struct mount *mount, struct problem *problem);

/*
 * Serves until it is unmounted or told to stop, calling `on_hangup` at each SIGHUP. Then the
 * process must exit: threads may still wait for a server that is gone.
 */
void mount_serve(struct mount *mount, void (*on_hangup)(void *context), void *context);

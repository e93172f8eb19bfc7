/*
 * The Spillway mounts that this process has met. LIBIO needs no config: it knows a mount by its
 * door, and learns the rest over the control socket. See lwfs/bypass.h.
 */
#pragma once

#include "libio/call.h"
#include "libio/kernel.h"
#include "libio/stages.h"
#include "lwfs/bypass.h"
#include "lwfs/client/reader.h"

#define MOUNTS_MAX 16
#define FILES_PER_CHUNK 256
#define READERS_PER_MOUNT 32

struct lookahead {
	struct file *_Atomic owner;
	_Atomic uint64_t used_at;
	struct reader reader;
};

struct mount {
	unsigned number;
	struct door door;
	struct welcome welcome;
	const struct board *board;
	struct credential credential; /* that its tickets are for */
	bool shares_our_users;	      /* it is in our user namespace */

	pthread_mutex_t control_mutex;
	int control;
	uint64_t control_cookie;

	struct client_settings settings;
	struct client client;
	_Atomic uint64_t unreachable_until;

	struct client_settings lender_settings;
	struct client lender; /* with no settings if there is none */

	struct file *_Atomic files[BOARD_SLOTS / FILES_PER_CHUNK]; /* by slot */
	struct stage stages[RINGS_PER_PROCESS];
	struct lookahead *lookaheads;
};

void mounts_start(void);
void mounts_forget(void);

/* NULL past the last one. */
struct mount *mount_numbered(unsigned number);

/* False if the file that `status` describes is surely on no mount of ours. It asks nobody. */
bool mount_may_hold(const struct statx *status);

/* Whether it is on a mount that was met before, and that can tell this process's requests. */
bool mount_knows_us(const struct statx *status);

/* Returns the mount that `fd`, which may be O_PATH, is on, or NULL. */
struct mount *mount_of(struct call *call, int fd, const struct statx *status);

/* Asks the mount for the file's id. Gives -ESTALE if another mount now has that device. */
int mount_identify(struct mount *mount, int fd, struct file_id *id);

/* The device is no longer this mount's. */
void mount_disown(struct mount *mount);

/* A request on the control socket whose answer is a number. `fd` is passed along unless -1. */
int mount_ask(struct mount *mount, struct control_request *request, int fd, uint64_t *answer,
	      struct waiter *waiter);

/* False for a while after connecting failed, as it always will from another network namespace. */
bool mount_reaches_server(struct mount *mount);

/* What the program gets when a request of LIBIO's has failed and surely had no effect. */
int after_failure(int error);

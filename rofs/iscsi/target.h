/*
 * A read-only iSCSI target: one connection to a session, error recovery level 0. Commands run in
 * the order they came, each to its end, on the caller's thread. It knows its disks only by
 * `portal`.
 */
#pragma once

#include <stdatomic.h>

#include "rofs/iscsi/keys.h"
#include "rofs/iscsi/scsi.h"

#define ISCSI_NAME_SIZE 224
#define ISCSI_SECRET_SIZE 17

/* The status class and detail of a login. */
enum login_status {
	LOGIN_SUCCESS = 0x0000,
	LOGIN_MOVED = 0x0101,
	LOGIN_MISTAKE = 0x0200,
	LOGIN_NOT_AUTHENTICATED = 0x0201,
	LOGIN_FORBIDDEN = 0x0202,
	LOGIN_NOT_FOUND = 0x0203,
	LOGIN_BAD_VERSION = 0x0205,
	LOGIN_INCOMPLETE = 0x0207,
	LOGIN_BAD_SESSION_TYPE = 0x0209,
	LOGIN_NO_SUCH_SESSION = 0x020a,
	LOGIN_UNAVAILABLE = 0x0301,
};

/* Who logs in, and to what. */
struct visitor {
	char initiator[ISCSI_NAME_SIZE];
	char target[ISCSI_NAME_SIZE]; /* empty for discovery */
	char user[ISCSI_NAME_SIZE];   /* as CHAP has proved it; else empty */
};

struct unit {
	struct scsi_disk disk;
	int file;
	const atomic_uint *faults; /* the session ends when this is no longer `old_faults` */
	unsigned old_faults;
};

struct portal {
	/* Whether the visitor may go on, and whether only by CHAP. */
	enum login_status (*admit)(struct portal *self, const struct visitor *visitor,
				   bool *needs_chap);

	/* False if there is no such CHAP user. */
	bool (*secret)(struct portal *self, const char *user, char secret[ISCSI_SECRET_SIZE]);

	/* Decides whether the visitor may read its target. If so, close() follows in the end. */
	enum login_status (*open)(struct portal *self, const struct visitor *visitor,
				  struct unit *unit);
	void (*close)(struct portal *self, struct unit *unit);

	/* Adds a TargetName pair for each target that the visitor may read. */
	void (*list)(struct portal *self, const struct visitor *visitor, struct keys *names);

	/* Counts a command, and the bytes of the disk that it read. */
	void (*count)(struct portal *self, uint64_t bytes);
};

/* Serves a blocking socket until the initiator logs out (0), leaves or breaks the protocol. */
int target_serve(struct portal *portal, int socket);

/* Answers the first login request on `socket` by sending it to `address`, or with NULL, away. */
int target_redirect(int socket, const char *address);

/*
 * What a mount and the LIBIO processes of its node say to each other. docs/architecture.md has the
 * whole picture. Both run on one machine, so these are plain structs. Where the versions differ,
 * LIBIO leaves everything to the kernel.
 */
#pragma once

#include <stdatomic.h>
#include <sys/ioctl.h>

#include "core/ticket.h"
#include "lwfs/protocol.h"
#include "lwfs/servers.h"
#include "lwfs/usage.h"

#define BYPASS_VERSION 1

/* An extended attribute of every file of a mount. Being able to read it admits a process. */
#define DOOR_XATTR "system.lwfs.door"

struct door {
	uint64_t version;
	uint64_t mount; /* names the control socket */
	uint64_t secret;
	struct file_id file;
};

void door_address(uint64_t mount, struct address *address);

/*
 * The board is memory that the mount writes and every LIBIO process reads. Files share buckets, by
 * inode number; a collision only sends someone the slow way.
 */
#define BOARD_SLOTS (1 << 18)
#define BOARD_WATCH_BUCKETS (1 << 17)
#define BOARD_STAGE_BUCKETS (1 << 13)

struct board {
	_Atomic uint64_t tick; /* orders events, and makes each epoch unique */

	/* One for each open. A grant holds for as long as its epoch stands here. */
	_Alignas(64) _Atomic uint64_t epochs[BOARD_SLOTS];

	/* How many files the kernel may know something of that a bypassed change would falsify. */
	_Atomic uint32_t watched[BOARD_WATCH_BUCKETS];

	/* The tick at which writes were last staged; UINT64_MAX while they are. */
	_Atomic uint64_t staged[BOARD_STAGE_BUCKETS];

	struct servers servers;
};

static inline size_t board_bucket(uint64_t ino, size_t buckets)
{
	return (size_t)(ino * UINT64_C(0x9e3779b97f4a7c15) >> 32) % buckets;
}

static inline bool board_is_watched(const struct board *board, uint64_t ino)
{
	return board->watched[board_bucket(ino, BOARD_WATCH_BUCKETS)];
}

/* If so, attributes that were asked for at `tick` may lack some writes. */
static inline bool board_staged_since(const struct board *board, uint64_t ino, uint64_t tick)
{
	return board->staged[board_bucket(ino, BOARD_STAGE_BUCKETS)] > tick;
}

/* What a process may do with an open, around the kernel. */
enum {
	MAY_READ = 1 << 0,
	MAY_WRITE = 1 << 1,
	MAY_READ_AHEAD = 1 << 2,
	MAY_STAGE = 1 << 3,
	MAY_OVERSHOOT = 1 << 4, /* no other process uses the offset, which runs ahead of the data */
};

enum {
	CLAIM_WRITING = 1 << 0,
	CLAIM_AFRESH = 1 << 1,	/* end every grant on this open first, and drain its ring */
	CLAIM_WROTE = 1 << 2,	/* a write was under way when the last grant ended */
	CLAIM_MAPPING = 1 << 3, /* the file is about to be mapped */
	CLAIM_PROVEN = 1 << 4,	/* it has been writing for a while, and no other open came back */
};

/* An ioctl on the descriptor, which proves that the process has the open. */
struct claim {
	uint64_t process; /* random */
	uint64_t ring; /* to attach if it may stage; comes back 0 if the mount knows no such ring */
	uint32_t flags;

	uint32_t rights;
	uint64_t mount;
	uint64_t epoch;
	uint64_t token;
	uint64_t site;
	uint32_t home; /* the server for the opener's other requests */
	uint64_t base; /* see stager_start() */
	uint32_t slot;
	uint32_t attached;
};

#define CLAIM_IOCTL _IOWR(0xe5, 0x57, struct claim)

/* Each request on the control socket, a SOCK_SEQPACKET, gets one reply. */
enum control_kind {
	CONTROL_HELLO = 1, /* names its job; gives struct welcome, and the board's descriptor */
	CONTROL_TICKET,	   /* gives struct ticket */
	CONTROL_RING,	   /* takes a sealed memfd; gives the ring's id, or 0 */
	CONTROL_NOTICE,	   /* tells of a name made or removed; gives a zero when the kernel knows */
};

#define RINGS_PER_PROCESS 8

struct control_request {
	uint64_t secret;
	uint32_t kind;
	struct file_id directory;
	struct file_id removed;
	char name[NAME_MAX + 1];
};

struct welcome {
	uint64_t device;
	uint64_t read_ahead;
	uint64_t spin_ns;
	uint64_t user_namespace;
	uint32_t home;
	uint32_t knows_process; /* so that what its main thread opens need not be claimed at once */
	struct address lender;	/* empty unless the server lends descriptors */
	char node[NODE_NAME_SIZE];
	char export[PATH_MAX];
};

/* Processes with the same one give users the same numbers. */
uint64_t own_user_namespace(void);

/* `fd` is a descriptor to pass along, or -1. */
int control_send(int socket, const void *message, size_t size, int fd);

/* Gives -EPROTO for a message of another size. `*fd` gets a passed descriptor, or -1. */
int control_receive(int socket, void *message, size_t size, int *fd);

/*
 * The file protocol, which LWFS and HADAFS share. docs/protocol.md has an entry for each message.
 * All requests have one shape in memory, and so have all replies; a table says which of the fields
 * each operation puts on the wire.
 */
#pragma once

#include <limits.h>
#include <time.h>

#include "core/link.h"
#include "core/wire.h"

#define IO_MAX FRAME_BULK_MAX
#define REPLY_BODY_MAX 512

/* The numbers are part of the protocol. */
enum op {
	/* Before login; see handshake.h. */
	OP_HELLO = 1,
	OP_LOGIN = 2,
	OP_STATUS = 3,
	OP_TICKET = 4,
	OP_GOODBYE = 5,

	OP_LOOKUP = 16,
	OP_GETATTR = 17,
	OP_SETATTR = 18,
	OP_READLINK = 19,
	OP_MAKE = 20,
	OP_LINK = 21,
	OP_UNLINK = 22,
	OP_RMDIR = 23,
	OP_RENAME = 24,
	OP_STATFS = 25,
	OP_GETXATTR = 26,
	OP_SETXATTR = 27,
	OP_LISTXATTR = 28,
	OP_REMOVEXATTR = 29,

	OP_PULSE = 30, /* on a connection of its own; see pulse.h */
	OP_KEEP = 31,
	OP_OPEN = 32,
	OP_CREATE = 33,
	OP_CLOSE = 34,
	OP_READ = 35,
	OP_WRITE = 36,
	OP_WRITE_STAGED = 37,
	OP_APPEND = 38,
	OP_FLUSH = 39,
	OP_FSYNC = 40,
	OP_READDIR = 41,
	OP_FSTAT = 42,
	OP_TRUNCATE = 43,
	OP_FALLOCATE = 44,
	OP_SEEK = 45,
	OP_COPY = 46,
	OP_LOCK = 47,
	OP_TEST_LOCK = 48,
	OP_FLOCK = 49,
	OP_FENCE = 50,

	/* Only between the members of a HADAFS group; see docs/hadafs.md. */
	OP_ASK = 51,
	OP_CHANGE = 52,
	OP_MARK = 53,

	OP_BORROW = 54,
	OP_JOIN = 55, /* see pulse.h */

	/* From hadash to a HADAFS server; see hadafs/orders.h. */
	OP_MANAGE = 56,
	OP_START = 57,
	OP_NEXT = 58,

	/* Between the movers of a HADAFS group; see docs/staging.md. */
	OP_MOVE = 60,

	/* See docs/failover.md. */
	OP_SHUN = 61,
	OP_DRAIN = 62,

	/* See docs/monitoring.md. The last two are frames that get no reply, and not requests. */
	OP_WATCH = 64,
	OP_INTRODUCE = 65,
	OP_USAGE = 66,

	/* About the sharing of servers among jobs; see docs/sharing.md. */
	OP_PEER = 68,
	OP_CONFER = 69,
	OP_PLACEMENT = 70,
	OP_RULES = 71,
	OP_PROBE = 72,

	OP_LIMIT
};

/* In a frame's flags: the sender wants no reply. */
#define FRAME_NO_REPLY 1

/* FUSE takes no larger errno. */
#define STATUS_MAX 511

/* The status for a token that the server doesn't know, as after a restart. */
#define ENOTOKEN EBADFD

/*
 * Which file, for as long as it exists, on every server of an export. The stamp tells apart files
 * that had the same inode number, and can't be guessed.
 */
struct file_id {
	uint64_t ino;
	uint64_t stamp;
};

static inline bool file_id_equal(struct file_id a, struct file_id b)
{
	return a.ino == b.ino && a.stamp == b.stamp;
}

/* A part of `id` that is zero is not checked. */
struct file_ref {
	struct file_id id;
	const char *path; /* from the export's root, which is ""; NULL if not known */
};

/* Unchanged for so long that any further change is sure to move its ctime. */
#define ATTR_SETTLED 1

struct attr {
	struct file_id id;
	uint32_t mode; /* 0: there is no such file, or it could not be examined */
	uint32_t nlink;
	uint32_t uid;
	uint32_t gid;
	uint32_t flags;
	uint64_t rdev;
	uint64_t size;
	uint64_t blocks;
	struct timespec atime;
	struct timespec mtime;
	struct timespec ctime;
};

/* The flags of OPEN and CREATE. */
enum {
	OPEN_READ = 1 << 0,
	OPEN_WRITE = 1 << 1,
	OPEN_APPEND = 1 << 2,
	OPEN_TRUNCATE = 1 << 3,
	OPEN_EXCLUSIVE = 1 << 4,
	OPEN_DIRECTORY = 1 << 5,
	OPEN_SYNC = 1 << 6,
	OPEN_DATA_SYNC = 1 << 7,
	OPEN_NO_ATIME = 1 << 8,
	OPEN_AGAIN = 1 << 9, /* it was open before a restart, so its owner may, whatever its mode */
};

uint32_t open_flags_from_posix(int flags);
int open_flags_to_posix(uint32_t flags);

/* The flags of SETATTR. */
enum {
	SET_MODE = 1 << 0,
	SET_UID = 1 << 1,
	SET_GID = 1 << 2,
	SET_SIZE = 1 << 3,
	SET_ATIME = 1 << 4,
	SET_MTIME = 1 << 5,
	SET_ATIME_NOW = 1 << 6,
	SET_MTIME_NOW = 1 << 7,
};

#define LOOKUP_GLANCE 1 /* no request on that file will follow */
#define READDIR_ATTRS 1
#define FSYNC_DATA_ONLY 1
#define SEEK_FOR_HOLE 1
#define KEEP_BRIEFLY 1 /* it may have locks, which a dead process must not hold for long */
#define KEEP_NO_LONGER 2
#define CLOSE_TO_MOVE 1 /* answered once no call on the token is under way */
#define CLOSE_SYNCED 2
#define DRAIN_ENDS 1
#define CHANGE_DURABLY 1
#define MARK_CLEARS_SET_ID 1
#define MARK_UNWATCHED 2 /* the writer has no thread by which to announce itself again */
#define MARK_MOVING 4	 /* no mark: the writer is on its way to another bridge */
#define BORROW_DESCRIPTOR 1
#define BORROW_RETURN 2
#define BORROW_QUOTA 4
#define OPENED_NEEDS_FLUSH 1 /* in a reply: other servers see writes only after a FLUSH */

/* For so long after it asked, a client may use a borrowed descriptor. */
#define LOAN_TIME (100 * NS_PER_MS)
#define QUOTA_UNLIMITED ((uint64_t)INT64_MAX)

enum lock_type {
	LOCK_TYPE_NONE,
	LOCK_TYPE_SHARED,
	LOCK_TYPE_EXCLUSIVE,
};

#define LOCK_END ((uint64_t)INT64_MAX)

struct lock {
	uint64_t owner;
	uint64_t first;
	uint64_t last; /* inclusive; LOCK_END for all that follows */
	uint32_t type;
};

struct request {
	enum op op;
	uint32_t flags;
	struct file_ref file;
	const char *name; /* in the directory `file`, or of an extended attribute */
	struct file_ref other_file;
	const char *other_name;
	const char *target; /* of a symbolic link */
	uint64_t token;
	uint64_t offset;
	uint64_t length;
	uint64_t other_token;
	uint64_t other_offset;
	uint64_t position; /* of a staged write's first byte, among all staged on its token */
	uint64_t floor;	   /* staged bytes before this are done with */
	uint64_t epoch;	   /* unless 0, a write is refused after a FENCE with a later one */
	struct attr attr;  /* to give the file */
	struct lock lock;
	uint32_t umask;
	uint64_t site; /* not sent: where the token lives, or else where to go if possible, or 0 */

	uint32_t data_length;
	const void *data; /* the bulk data, where it is in memory */
};

struct fs_stats {
	uint64_t block_size;
	uint64_t blocks;
	uint64_t blocks_free;
	uint64_t blocks_available;
	uint64_t files;
	uint64_t files_free;
	uint64_t name_max;
};

struct reply {
	struct attr attr;
	struct attr directory; /* after the change */
	struct attr displaced; /* what a rename replaced or swapped with */
	uint64_t token;
	uint32_t flags;
	uint64_t count;
	uint64_t offset;
	struct lock lock;
	struct fs_stats stats;
	uint64_t site; /* not sent: who answered; see lwfs/servers.h */

	void *data; /* set by the caller, with room for the request's `length` */
	uint32_t data_length;
	int *descriptor; /* set by the caller, if it wants one that comes along */
};

/*
 * Frames a request, with `body` for its body. Gives -ENAMETOOLONG if that has too little room or a
 * path reaches PATH_MAX, and -EINVAL for anything else that request_decode() would refuse.
 */
int request_encode(const struct request *request, void *body, size_t room, struct frame *frame);

/*
 * The one place where requests are vetted. -EPROTO says that no honest client sent this. Strings
 * in `request` point into the frame.
 */
int request_decode(const struct frame *frame, struct request *request);

/* Whether running it twice is the same as running it once. */
bool request_is_repeatable(const struct request *request);

bool op_is_known(unsigned op);
bool op_takes_token(enum op op);
bool op_returns_data(enum op op);

/* Returns the size of the body. */
size_t reply_encode(enum op op, const struct reply *reply, uint8_t body[REPLY_BODY_MAX]);
int reply_decode(const struct frame *frame, struct reply *reply);

/* The bulk data of a reply to READDIR is a run of these. */
struct entry {
	uint64_t cookie; /* where to go on from */
	uint32_t type;	 /* as in st_mode */
	const char *name;
	struct attr attr; /* with mode 0, only the inode number is known */
};

void entry_put(struct wire *wire, const struct entry *entry);
int entry_get(struct wire *wire, struct entry *entry);

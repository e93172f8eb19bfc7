/*
 * LIBIO on a node that mounts nothing. The config's mount paths, the *volumes*, are then unknown
 * to the kernel, so every call on them is made here, and there is nothing to fall back on.
 *
 * This is what the wrappers see. Each function gives a result, a negative errno, or TO_KERNEL for
 * a file that is on no volume. They leave errno alone.
 */
#pragma once

#include <sys/statfs.h>

#include "core/pages.h"
#include "libio/transfer.h"

/* Whether there is a volume. It is set before main, and stays. */
extern bool has_volumes;

/* All that a process without volumes pays. */
#define UNMOUNTED(call) (has_volumes ? (call) : TO_KERNEL)

/*
 * A path, as the *at calls take it. One that leaves a volume by ".." or a symbolic link is replaced
 * by a path that the kernel can follow, and the call gives TO_KERNEL.
 */
struct route {
	int start;
	const char *path;
	char *detour;
};

static inline void route_end(struct route *route)
{
	pages_free(route->detour, PATH_MAX);
}

#define ROUTE(name, start, path)                                                                   \
	struct route name __attribute__((cleanup(route_end))) = {start, path, NULL}

/* With AT_EMPTY_PATH, it stands for the descriptor. */
#define ITSELF(fd) (&(struct route){fd, "", NULL})

/* life.c */
void unmounted_start(void);
void unmounted_forget(void);
void unmounted_after_fork(void);
void unmounted_before_exec(bool is_coming);
void unmounted_end(void);

/* The process may have lost its connections, without which the servers end its opens. */
void unmounted_reconnect(void);

/* shadows.c */
bool unmounted_owns(int fd);

/* True for every descriptor of a file on a volume, and for hardly any other. */
bool looks_like_shadow(const struct statx *status);

/* Follows a call that has made `fd` as a copy of `original`. Returns `fd`. */
int unmounted_copied(int original, int fd);

/* close.c; this comes before a call that closes it, and gives the error that close should. */
int unmounted_leave(int fd);
void unmounted_leave_range(unsigned first, unsigned last);

/* open.c */
int unmounted_open(struct route *route, int flags, mode_t mode);
int unmounted_fcntl(int fd, int command, void *argument);

/* transfers.c */
ssize_t unmounted_transfer(const struct transfer *transfer, bool writes, int rw_flags);

/* content.c */
off_t unmounted_seek(int fd, off_t offset, int whence);
int unmounted_fstat(int fd, struct stat *status);
int unmounted_sync(int fd, bool data_only);
int unmounted_resize(int fd, off_t length);
int unmounted_allocate(int fd, int mode, off_t offset, off_t length);
ssize_t unmounted_list(int fd, void *records, size_t room);

/* Has the server copy. TO_KERNEL says that it can't, as between two volumes. */
ssize_t unmounted_copy(int from, off_t from_offset, int to, off_t to_offset, size_t length);

/* mapping.c; it gives an address */
intptr_t unmounted_map(void *place, size_t size, int access, int flags, int fd, off_t offset);

/* locks.c */
int unmounted_flock(int fd, int operation);
int unmounted_lock(int fd, int command, struct flock *range);

/* names.c; `flags` are those of the *at call */
int unmounted_make(struct route *route, mode_t mode, dev_t device, const char *target);
int unmounted_remove(struct route *route, int flags);
int unmounted_rename(struct route *from, struct route *to, unsigned flags);
int unmounted_link(struct route *from, struct route *to, int flags);
ssize_t unmounted_read_link(struct route *route, char *buffer, size_t size);
int unmounted_real_path(struct route *route, char resolved[PATH_MAX]);
int unmounted_chdir(struct route *route, int flags);

/* cwd.c; this follows a change of directory that the kernel made, and returns `result` */
int unmounted_note_chdir(int result);

/* attrs.c */
int unmounted_stat(struct route *route, int flags, struct stat *status);
int unmounted_statfs(struct route *route, int flags, struct statfs *status);
int unmounted_access(struct route *route, int flags, int mode);
int unmounted_chmod(struct route *route, int flags, mode_t mode);
int unmounted_chown(struct route *route, int flags, uid_t uid, gid_t gid);
int unmounted_set_times(struct route *route, int flags, const struct timespec times[2]);
int unmounted_truncate(struct route *route, off_t length);

struct xattr_call {
	enum op op;
	const char *name;
	const void *value; /* or where it goes */
	size_t size;
	int flags;
};

ssize_t unmounted_xattr(struct route *route, int flags, const struct xattr_call *call);

/* The operations of the POSIX back end. Each runs on a thread that has the caller's identity. */
#pragma once

#include <errno.h>
#include <fcntl.h>

#include "lwfs/server/backend.h"
#include "lwfs/server/posix/files.h"

struct posix_open {
	struct file *file;
	int fd;
	int twin;		 /* negative, or like `fd` but for O_APPEND; see writer_of() */
	int flags;		 /* as `fd` has them now */
	pthread_mutex_t seeking; /* for those two, and for whatever uses the offset */
};

/* A call, with the file that it names or has open. */
struct task {
	struct files *files;
	struct file *file;
	struct posix_open *open;
	const struct request *request;
	struct reply *reply;
	struct call *call;
	bool is_read_only; /* the export is */
};

static inline int outcome(long result)
{
	return result < 0 ? -errno : 0;
}

/* The directory that holds the last part of a name, and that part. */
struct place {
	int directory;
	int owned; /* the same, if it was opened for this; else -1 */
	const char *name;
};

int place_find(const struct file *start, const char *name, struct place *place);

static inline void place_leave(struct place *place)
{
	close_at_exit(&place->owned);
}

#define AUTO_PLACE(name) __attribute__((cleanup(place_leave))) struct place name = {.owned = -1}

/* Puts the attributes of the directory that was changed at `place` into the reply. */
void report_directory(struct task *task, const struct place *place);

/* Finds and describes `name` below `directory`, and holds the file. */
int look_up(struct files *files, int directory, const char *name, struct attr *attr,
	    struct file **file);

/* Sets this thread's umask, which the kernel ignores under a default ACL. */
void use_umask(uint32_t mask);

/* names.c */
int posix_lookup(struct task *task);
int posix_make(struct task *task);
int posix_link(struct task *task);
int posix_remove(struct task *task);
int posix_rename(struct task *task);
int posix_readdir(struct task *task);

/* attrs.c */
int posix_getattr(struct task *task);
int posix_setattr(struct task *task);
int posix_readlink(struct task *task);
int posix_statfs(struct task *task);
int posix_read_xattr(struct task *task);
int posix_setxattr(struct task *task);
int posix_removexattr(struct task *task);

/* data.c */
int posix_open(struct task *task);
int posix_create(struct task *task);
void posix_close(struct posix_open *open);
int posix_read(struct task *task);
int posix_write(struct task *task);
int posix_append(struct task *task);
int posix_flush(struct task *task);
int posix_fsync(struct task *task);
int posix_fstat(struct task *task);
int posix_truncate(struct task *task);
int posix_allocate(struct task *task);
int posix_seek(struct task *task);
int posix_copy(struct task *task);

/* locks.c */
int posix_lock(struct task *task);
int posix_test_lock(struct task *task);
int posix_flock(struct task *task);
void posix_drop_locks(struct posix_open *open);

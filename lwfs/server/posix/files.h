/*
 * Knowing files. A file's id is its inode number and a keyed hash of its handle, so it is the same
 * on every server and after a restart, and differs when an inode number is used again. Files in
 * recent use have an O_PATH descriptor here. For any other, the path that came with the request is
 * resolved, as the caller and never above the root, and must lead to the same id.
 */
#pragma once

#include <sys/stat.h>
#include <uthash.h>

#include "core/key.h"
#include "lwfs/protocol.h"

/* Idle files, in the order in which they are given up. */
enum shelf {
	SHELF_DELETED,
	SHELF_FILES,
	SHELF_DIRECTORIES,
	SHELVES,
};

struct file {
	struct file_id id;
	int fd;
	uint32_t type;
	struct files *files;

	unsigned references;
	enum shelf shelf; /* where it lies, or will when idle */
	uint64_t idle_since;
	struct file *prev, *next;
	UT_hash_handle hh;

	pthread_mutex_t locking;
	struct lock_holder *holders;
};

struct files {
	struct file *root;
	char root_path[PATH_MAX]; /* where it was at the start */
	int descriptors;	  /* /proc/self/fd, which is dear to walk to */
	dev_t device;
	bool is_fuse;
	bool is_local; /* the kernel here has the last word on it, and nothing is held back */
	struct key stamp_key;

	pthread_mutex_t mutex;
	pthread_mutex_t sweeping;
	struct file *by_id;
	struct file *shelves[SHELVES];
	size_t capacity;
};

int files_open(struct files *files, const char *path, const struct key *cluster_key,
	       size_t capacity);
void files_close(struct files *files);

/* Describes `name` in the directory `fd`, or with "" `fd` itself. Follows no link. */
int files_describe(const struct files *files, int fd, const char *name, struct attr *attr);

/* The same in one system call, with 0 for the id's stamp. */
int files_glance(const struct files *files, int directory, const char *name, struct attr *attr);

/* Describes `path` below `directory`, and returns what open_beneath does. */
int files_find(const struct files *files, int directory, const char *path, struct attr *attr);

/* Describes a file whose id is known, in one system call. `fd` is any descriptor of it. */
int file_describe(const struct file *file, int fd, struct attr *attr);

/* Opens the file behind `fd` anew. Returns as open(2) does. */
int files_reopen(const struct files *files, int fd, int flags);

/* Returns NULL if that file has no descriptor here. */
struct file *files_hold(struct files *files, struct file_id id);

/* Gives -ESTALE if `ref` no longer leads to its file, or leads out of the export. */
int files_resolve(struct files *files, const struct file_ref *ref, struct file **file);

/* Takes over `fd`, an O_PATH descriptor of the file that `attr` describes. */
int files_remember(struct files *files, int fd, const struct attr *attr, struct file **file);

void file_put(struct file *file);

static inline void file_put_at_exit(struct file **file)
{
	if (*file)
		file_put(*file);
}

#define AUTO_PUT __attribute__((cleanup(file_put_at_exit)))

/* Says that a file's last name is about to go, or has gone, so that its space comes back soon. */
void files_condemn(struct files *files, struct file_id id);

/* Gives up what has been idle for too long. */
void files_tidy(struct files *files);

/* Gives up all that lies on the shelves up to `last`. */
void files_purge(struct files *files, enum shelf last);

/* An O_PATH descriptor for `path` below `fd`, with no symbolic link on the way. */
int open_beneath(int fd, const char *path, int flags);

/* A path for the calls that refuse an O_PATH descriptor. */
struct fd_path {
	char text[32];
};

struct fd_path fd_path(int fd);

/* The same from `files->descriptors`, for the calls that can start there. */
struct fd_path fd_name(int fd);

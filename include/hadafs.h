/*
 * libhadafs: POSIX's calls on HADAFS, with nothing mounted. See hadafs(3).
 *
 * Each call does what the one without the prefix does. It fails by setting errno and returning -1,
 * or NULL in place of a handle. Any thread may use any handle, and so may a forked child. A path is
 * an absolute one under the mount path, or is relative to HADAFS's root; any other gives EXDEV.
 *
 * The flags are POSIX's and Linux's own, so some need _GNU_SOURCE.
 */
#ifndef HADAFS_H
#define HADAFS_H

#include <dirent.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/types.h>
#include <time.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* On a 32-bit machine, compile with -D_FILE_OFFSET_BITS=64. */
typedef char hadafs_needs_a_64_bit_off_t[sizeof(off_t) == 8 ? 1 : -1];

struct hadafs;	    /* a connection to a group */
struct hadafs_file; /* an open file */
struct hadafs_dir;  /* a listing */

/* Connections. */

/* For `flags`. With none of these, $HADAFS_CONSISTENCY or else the config decides. */
#define HADAFS_CLOSE 1
#define HADAFS_STRICT 2
#define HADAFS_ASYNC 3

/* With no `config`, it reads $SPILLWAY_CONF, else /etc/spillway.conf. */
struct hadafs *hadafs_connect(const char *config, int flags);

/* Why this thread's last hadafs_connect() failed, in one line that says what to do. */
const char *hadafs_connect_error(void);

/* Closes whatever is still open, and frees `fs` even if it fails. */
int hadafs_disconnect(struct hadafs *fs);

/* Returns 1 if `path` is absolute and starts with the mount path, else 0. It asks no server. */
int hadafs_contains(const struct hadafs *fs, const char *path);

/* A connection starts with the process's umask, and from then on has its own. */
mode_t hadafs_umask(struct hadafs *fs, mode_t mask);

/* Open files. */

struct hadafs_file *hadafs_open(struct hadafs *fs, const char *path, int flags, mode_t mode);

/* Frees `file` even if it fails, which says that an earlier write did. */
int hadafs_close(struct hadafs_file *file);

ssize_t hadafs_read(struct hadafs_file *file, void *buffer, size_t length);
ssize_t hadafs_write(struct hadafs_file *file, const void *data, size_t length);
ssize_t hadafs_pread(struct hadafs_file *file, void *buffer, size_t length, off_t offset);
ssize_t hadafs_pwrite(struct hadafs_file *file, const void *data, size_t length, off_t offset);
off_t hadafs_lseek(struct hadafs_file *file, off_t offset, int whence);
int hadafs_fsync(struct hadafs_file *file);
int hadafs_ftruncate(struct hadafs_file *file, off_t length);
int hadafs_fallocate(struct hadafs_file *file, int mode, off_t offset, off_t length);
int hadafs_fstat(struct hadafs_file *file, struct stat *status);

/* Does for earlier writes what closing would: waits until the servers have them, not the disks. */
int hadafs_flush(struct hadafs_file *file);

/* Locks of both kinds belong to `file`. `command` is fcntl's F_GETLK, F_SETLK or F_SETLKW. */
int hadafs_flock(struct hadafs_file *file, int operation);
int hadafs_lock(struct hadafs_file *file, int command, struct flock *range);

/* Names. The `flags` of a rename are renameat2's. */

int hadafs_mkdir(struct hadafs *fs, const char *path, mode_t mode);
int hadafs_rmdir(struct hadafs *fs, const char *path);
int hadafs_unlink(struct hadafs *fs, const char *path);
int hadafs_rename(struct hadafs *fs, const char *path, const char *new_path, int flags);
int hadafs_link(struct hadafs *fs, const char *path, const char *new_path);
int hadafs_symlink(struct hadafs *fs, const char *target, const char *path);
ssize_t hadafs_readlink(struct hadafs *fs, const char *path, char *buffer, size_t size);

struct hadafs_dir *hadafs_opendir(struct hadafs *fs, const char *path);

/* The entry lasts until the next call on `dir`. At the end it returns NULL, and leaves errno. */
struct dirent *hadafs_readdir(struct hadafs_dir *dir);
int hadafs_closedir(struct hadafs_dir *dir);

/* Attributes. The `flags` of chown and utimens are 0 or AT_SYMLINK_NOFOLLOW. */

int hadafs_stat(struct hadafs *fs, const char *path, struct stat *status);
int hadafs_lstat(struct hadafs *fs, const char *path, struct stat *status);
int hadafs_statvfs(struct hadafs *fs, const char *path, struct statvfs *status);
int hadafs_chmod(struct hadafs *fs, const char *path, mode_t mode);
int hadafs_chown(struct hadafs *fs, const char *path, uid_t owner, gid_t group, int flags);
int hadafs_utimens(struct hadafs *fs, const char *path, const struct timespec times[2], int flags);

ssize_t hadafs_getxattr(struct hadafs *fs, const char *path, const char *name, void *value,
			size_t size);
int hadafs_setxattr(struct hadafs *fs, const char *path, const char *name, const void *value,
		    size_t size, int flags);
ssize_t hadafs_listxattr(struct hadafs *fs, const char *path, char *names, size_t size);
int hadafs_removexattr(struct hadafs *fs, const char *path, const char *name);

/* Layouts. What is made in a directory inherits its layout. */

#define HADAFS_LOCAL 1	 /* a file lies whole on its creator's bridge */
#define HADAFS_STRIPED 2 /* it is spread over the group */

/* `stripe_size` is 0 for HADAFS_LOCAL, and sets the default size. */
int hadafs_set_layout(struct hadafs *fs, const char *path, int layout, uint64_t stripe_size);
int hadafs_get_layout(struct hadafs *fs, const char *path, int *layout, uint64_t *stripe_size);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif

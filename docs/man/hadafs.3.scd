hadafs(3)

# NAME

libhadafs - POSIX's calls on HADAFS, with nothing mounted

# SYNOPSIS

```
#include <hadafs.h>

struct hadafs *hadafs_connect(const char *config, int flags);
const char *hadafs_connect_error(void);
int hadafs_disconnect(fs);
int hadafs_contains(fs, path);
mode_t hadafs_umask(fs, mode_t mask);

struct hadafs_file *hadafs_open(fs, path, int flags, mode_t mode);
int hadafs_close(file);
ssize_t hadafs_read(file, void *buffer, size_t length);
ssize_t hadafs_write(file, const void *data, size_t length);
ssize_t hadafs_pread(file, buffer, length, off_t offset);
ssize_t hadafs_pwrite(file, data, length, off_t offset);
off_t hadafs_lseek(file, off_t offset, int whence);
int hadafs_flush(file);
int hadafs_fsync(file);
int hadafs_ftruncate(file, off_t length);
int hadafs_fallocate(file, int mode, off_t offset, off_t length);
int hadafs_fstat(file, struct stat *status);
int hadafs_flock(file, int operation);
int hadafs_lock(file, int command, struct flock *range);

int hadafs_mkdir(fs, path, mode_t mode);
int hadafs_rmdir(fs, path);
int hadafs_unlink(fs, path);
int hadafs_rename(fs, path, new_path, int flags);
int hadafs_link(fs, path, new_path);
int hadafs_symlink(fs, const char *target, path);
ssize_t hadafs_readlink(fs, path, char *buffer, size_t size);
struct hadafs_dir *hadafs_opendir(fs, path);
struct dirent *hadafs_readdir(struct hadafs_dir *dir);
int hadafs_closedir(struct hadafs_dir *dir);

int hadafs_stat(fs, path, struct stat *status);
int hadafs_lstat(fs, path, struct stat *status);
int hadafs_statvfs(fs, path, struct statvfs *status);
int hadafs_chmod(fs, path, mode_t mode);
int hadafs_chown(fs, path, uid_t owner, gid_t group, int flags);
int hadafs_utimens(fs, path, const struct timespec[2], int flags);
ssize_t hadafs_getxattr(fs, path, name, void *value, size_t size);
int hadafs_setxattr(fs, path, name, value, size, int flags);
ssize_t hadafs_listxattr(fs, path, char *names, size_t size);
int hadafs_removexattr(fs, path, name);
int hadafs_set_layout(fs, path, int layout, uint64_t stripe_size);
int hadafs_get_layout(fs, path, int *layout, uint64_t *stripe_size);
```

_fs_ is a *struct hadafs \** and _file_ a *struct hadafs_file \**. Compile and
link with *pkg-config --cflags --libs hadafs*.

# DESCRIPTION

Each call does what Linux's call without the prefix does. It fails by setting
_errno_ and returning -1, or NULL in place of a handle. This page gives only
what differs. Later releases keep these calls as they are.

## Connections

*hadafs_connect*() reads _config_; if that is NULL, *$SPILLWAY_CONF*, else
_/etc/spillway.conf_. It logs in to one server of *[hadafs]*, its _bridge_: one
on this node if there is any, by its Unix socket, else the nearest that answers,
by TCP. _flags_ is *HADAFS_CLOSE*, *HADAFS_STRICT*, *HADAFS_ASYNC*, or 0 for
the usual consistency. After a failure, *hadafs_connect_error*() gives the
calling thread one line that names the cause and the way out.

A connection acts as the effective user and groups that made it; connect again
after changing them. Their ticket comes from a *hadafsd*(8) on this node, else
from the cluster key, if the user may read it, else from MUNGE, if the config has
*munge*. With none of these, the error is *ENOKEY*.

A connection starts with the process's umask. From then on only
*hadafs_umask*() changes it.

It has one socket for each thread that uses it at the same time, so a program
with one thread has one. They stay open while it is idle. The library starts no
thread.

*hadafs_disconnect*() closes the files and listings that are still open, and
fails if closing one does. It frees its handle even then, as *hadafs_close*()
does.

## Paths

An absolute path must start with *mount* in *[hadafs]*, whether or not anything
is mounted there; *hadafs_contains*() returns 1 if it does, else 0. A relative
path starts at HADAFS's root, not at the working directory. Symbolic links and
".." are followed. A path that starts outside HADAFS, or leaves it, gives
*EXDEV*.

## Calls

*hadafs_open*()
	*O_PATH* and *O_TMPFILE* give *EOPNOTSUPP*, and a FIFO or a device
	*ENXIO*. *O_DIRECT* asks for no alignment.

*hadafs_write*(), *hadafs_pwrite*()
	With *O_APPEND*, a write of up to 1 MiB is appended whole, and
	*hadafs_pwrite*() writes in place, as POSIX says.

*hadafs_flush*()
	Does for earlier writes what closing would: it waits until the servers
	have them, though not their disks, and gives any late error.

*hadafs_lock*()
	Takes *fcntl*(2)'s *F_GETLK*, *F_SETLK* and *F_SETLKW*, or their
	*F_OFD_* twins. Like an flock, a lock belongs to _file_, not to the
	process. *F_GETLK* gives pid 0, and *F_SETLKW* never gives *EDEADLK*. A
	refused flock takes 0.1 s, in case a mount's holder has just closed.

*hadafs_rename*()
	_flags_ is 0, *RENAME_NOREPLACE* or *RENAME_EXCHANGE*.

*hadafs_chown*(), *hadafs_utimens*()
	_flags_ is 0 or *AT_SYMLINK_NOFOLLOW*.

*hadafs_stat*(), *hadafs_lstat*(), *hadafs_fstat*()
	_st_dev_ is 0. _st_ino_ tells a group's files apart.

*hadafs_set_layout*(), *hadafs_get_layout*()
	What is made in a directory inherits its layout. With *HADAFS_LOCAL* a
	file lies whole on its creator's bridge, and _stripe_size_ is 0. With
	*HADAFS_STRIPED* it is spread over the group in stripes of that size;
	setting 0 chooses 1 MiB. A file's layout can be read, but not set.

# CONSISTENCY

The threads of one connection see a local file system. To everything else a
connection is a node of its own: to other connections, and to a mount and LIBIO,
even on the same node. Names and attributes are never cached.

*close*, and *async*, which is the same here
	Others see a write after the writer's close, fsync or unlock, and their
	own later open, fsync or lock. The same holds the other way round.

*strict*
	Every read and write waits for the server, so it sees, and is seen by,
	every *strict* client at once. *O_SYNC*, *O_DSYNC* and *O_DIRECT* do
	that for one file.

So a connection may miss a write that a mount on its node has accepted, until
that writer closes, syncs or unlocks. And a *close* mount may show names and
attributes for 1 s after a connection has changed them, though its *open*(2)
always asks. *O_EXCL*, *O_APPEND*, rename and locks hold among all of them.

Reads in order are read ahead, by up to *read_ahead*. In a run of writes of up
to 256 KiB to one file, each is sent at once and most do not wait for an answer.
If one of those fails, as on a full disk, a later write gives the error, and so
does every fsync and close of that _file_.

Bytes that a write accepted survive the death of the process, or a restart of
the bridge. The last 2 MiB that each thread wrote can be lost only if both come
at once, or if the process dies while the bridge is several seconds behind. A
killed process's last writes may reach the file a moment after it has gone.

# THREADS AND PROCESSES

Any thread may use any handle, though not while another frees it. No call may be
made from a signal handler, or be cancelled.

After *fork*(2), the child sees all that the parent wrote, and may use every
handle. It has its own offsets and holds none of the parent's locks. It opens
each file again at first use, which gives *ESTALE* if the file has no name and
nobody has it open. Nothing survives *exec*(3). *system*(3) and
*posix_spawn*(3) run no fork handler, so close or sync a file first.

At *exit*(3) the library waits for its writes, reports on standard error any
that failed, and closes its files. A process that ends in any other way keeps
its locks and open files until the config's *lease* has passed, or if its bridge is
on its own node, its locks for about a second.

# WHEN A SERVER IS AWAY

Calls wait for the bridge, and carry on with their open files when it is back, or
at another after the config's *failover*. If none answers for the config's
*patience*, they give *EIO*. After a second of waiting, a
handled SIGHUP, SIGINT, SIGQUIT or SIGTERM gives *EINTR*, unless the
call is waiting for accepted writes, or is an append, rename or the like at a
bridge that is up. Such a signal, or SIGALRM, also ends a wait for a lock.

If a lock was held when the bridge restarted or was left, I/O on that _file_ gives *EIO*
until it has unlocked everything. An append, rename, unlink or the like that may
or may not have run gives *EIO*, and is never repeated.

# ENVIRONMENT

*HADAFS_CONSISTENCY*
	_close_, _strict_ or _async_, for connections whose _flags_ are 0. The
	default is *consistency* in *[hadafs]*.

*HADAFS_GROUP*
	The group, in place of the config's.

*HADAFS_TRANSPORT*
	_tcp_ uses the network, by the config's *transport*, even to a bridge on this
	node, and borrows no descriptor. The default is _auto_.

*SPILLWAY_JOB*, *SLURM_JOB_ID*
	The job that a new connection belongs to.

# EXAMPLE

_share/doc/spillway/examples/hadafs.c_, under the prefix, saves a file
atomically and reads it back:

```
cc hadafs.c $(pkg-config --cflags --libs hadafs)
SPILLWAY_CONF=DIR/spillway.conf ./a.out DIR/hadafs/greeting
```

# SEE ALSO

*hadafsd*(8), *mount.hadafs*(8), *libio*(7), *spillway.conf*(5)

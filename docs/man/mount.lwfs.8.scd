mount.lwfs(8)

# NAME

mount.lwfs - mount an LWFS export

# SYNOPSIS

*mount.lwfs* [_OPTION_]... [_SERVERS_:_/EXPORT_ _DIRECTORY_]

# DESCRIPTION

*mount.lwfs* mounts the export of an *lwfsd*(8) by FUSE, and returns when the mount is
usable. With no operands, it takes *servers*, *export* and *mount* from [lwfs] in the
config. _SERVERS_ is a host list, as in *spillway.conf*(5).

A mount has a home server, which it picks by *node* in [cluster], or else by the number
in this host's name. While that one is away or draining, it uses another. It can have
up to 1,024.

Root's mount serves every user, each with their own rights. Another user's mount serves
only that user. End it with *umount*(8), or *fusermount3 -u*.

# OPTIONS

*-c*, *--config* _FILE_
	The config. The default is *$SPILLWAY_CONF*, else _/etc/spillway.conf_. With
	operands, the default file need not exist.

*-o*, *--options* _LIST_
	Mount options, separated by commas; see below. A comma between double quotes
	belongs to its option.

*--pid-file* _FILE_
	Write the mount's process id there.

*--log-file* _FILE_
	Log there. The default is _mount-lwfs.log_ in *log_dir*; without *log_dir*, syslog,
	or in the foreground standard error.

*--foreground*
	Do not go into the background. Readiness is reported to *$NOTIFY_SOCKET*.

*-f*
	Check the server, the key and the export, and mount nothing.

*-s*
	Ignore unknown mount options that follow.

*-h*, *--help*
	Show the options.

*--version*
	Show the version.

# MOUNT OPTIONS

*consistency*=close|strict, *key*=_FILE_
	In place of the config's.

*hard*, *soft*, *soft*=_SECONDS_
	While no server answers, calls on a *hard* mount wait, which is the default. A
	*soft* mount gives up after 30 seconds or _SECONDS_: calls then give EIO until a
	server answers, and its locks and unconfirmed writes are lost.

*failover*=_SECONDS_
	In place of the config's.

*retry*=_MINUTES_
	Keep trying for so long while no server can be reached, as when a whole cluster
	starts at once. The default is 0. Under systemd, also raise its
	*x-systemd.mount-timeout* from 90 seconds.

*config*=_FILE_, *log_file*=_FILE_, *pid_file*=_FILE_
	As the options above, for _/etc/fstab_.

*ro*, *rw*, *suid*, *nosuid*, *dev*, *nodev*, *exec*, *noexec*, *sync*, *async*, *dirsync*, *atime*, *noatime*
	Go to the kernel, as do SELinux's *context*, *fscontext*, *defcontext* and
	*rootcontext*. The defaults are *nosuid* and *nodev*.

*remount*
	Change the kernel's options of a mount that _/etc/fstab_ lists. For any other, use
	*mount -i -o remount*. A running program with *libio*(7) may go on removing files
	and making directories for a second after *ro*.

Options meant for *mount*(8) or systemd, such as *\_netdev* and *nofail*, are accepted.
Access times follow the server's own mount of the export.

# CONSISTENCY

*close*
	The default. Processes on one node see a local file system. Another node sees a
	write after the writer's close, fsync or unlock and its own later open, fsync or
	lock. Names and attributes may be 1 second stale, but open always asks about the
	last component.

*strict*
	A call that has returned is seen by every later call, on any node. Shared mappings
	are refused with ENODEV.

With *close*, a write may return before the server has it. Its error then comes back
from a later write, fsync or close, and is logged.

# WHEN A SERVER IS AWAY

Calls wait, and carry on at another server after about *failover* seconds, or when it
returns. After a second, SIGHUP, SIGINT, SIGQUIT, SIGTERM or any fatal signal
ends the wait.

A failover or a restart has these effects; *spillway drain* has none:

- A create, rename, append or the like whose reply was lost gives EIO.
- Locks are lost. I/O on a descriptor that held one gives EIO until it is unlocked or
  closed.
- An open file that was deleted, or renamed by another node, gives ESTALE.
- If the server is back from a reboot, and had writes that were not synced, the next
  fsync or close of that open gives EIO.

# LIMITS

- *sendfile*(2), *splice*(2) and private mappings read through the page cache, also with
  *strict*. They see another node's writes after the next open, fsync or lock.
- An append is atomic up to 1,020 KiB, if the export's own file system makes it so;
  GlusterFS stops at 124 KiB. If O_APPEND is set by *fcntl*(2) on a descriptor that is
  open for reading and writing, an append may be split at a page boundary.
- Before Linux 6.6, a file opened with O_APPEND or O_DIRECT can't be mapped shared.
- Waiters for a lock poll, at least every 50 ms, and are served in no order. Deadlocks
  are not detected. F_GETLK gives process id 0 for a holder on another node.
- O_TMPFILE, file capabilities, and *fallocate*(2) modes that move data give EOPNOTSUPP.
  *inotify*(7) tells nothing of other nodes.
- If the mount's process is killed with SIGKILL, writes that the server has not
  confirmed are lost: up to 2 MiB of each open file. A second process, _spillway-guard_,
  then fails the calls that wait. For a user's mount that needs fusectl on
  _/sys/fs/fuse/connections_. Without the guard, the process may linger until *umount -f*.
- Traffic is not encrypted, and root on a node that has the key can act as any user.

# SIGNALS

*SIGHUP*
	Reopen the log.

*SIGTERM*, *SIGINT*
	Send the accepted writes, unmount, and exit. If the server is away for 2 seconds,
	those writes are lost, and the log says so.

# EXIT STATUS

0 if the mount is usable or the check was good, 2 for bad usage, and 1 otherwise.

# EXAMPLE

In _/etc/fstab_:

```
fwd[01-04]:/lustre  /lwfs  lwfs  _netdev,key=/etc/spillway/key  0 0
```

# SEE ALSO

*spillway*(1), *spillway.conf*(5), *libio*(7), *lwfsd*(8), *mount.hadafs*(8)

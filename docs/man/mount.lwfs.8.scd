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
in this host's name. While that one is away or draining, it uses another. _SERVERS_ may
list up to 1,024.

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

A small write may return before the server has it, so check *close*(2) for errors.
_semantics.md_ in the manual has the rest, with a table against POSIX, and _failover.md_
tells what a server's failure or restart costs a program.

# STATUS

The extended attribute *system.lwfs.status* of any file on the mount is a JSON object. It
has _server_, _transport_, _why\_not\_verbs_ if that applies, _consistency_, _requests_,
_read\_bytes_ and _write\_bytes_, as in *spillway status --json*. No server is asked.

# SIGNALS

*SIGHUP*
	Reopen the log.

*SIGTERM*, *SIGINT*
	Send the accepted writes, unmount, and exit. What a server has not confirmed within
	2 seconds, because it is away or a limit holds the job up, is lost. The log names
	those files, and closing them fails.

*SIGKILL*
	Writes that the server has not confirmed are lost: up to 2 MiB of each open file. A
	second process, _spillway-guard_, then fails the calls that wait. For a user's mount
	that needs fusectl on _/sys/fs/fuse/connections_. Without the guard, the process may
	linger until *umount -f*.

# EXIT STATUS

0 if the mount is usable or the check was good, 2 for bad usage, and 1 otherwise.

# EXAMPLE

In _/etc/fstab_:

```
fwd[01-04]:/lustre  /lwfs  lwfs  _netdev,key=/etc/spillway/key  0 0
```

# SEE ALSO

*spillway*(1), *spillway.conf*(5), *libio*(7), *lwfsd*(8), *mount.hadafs*(8)

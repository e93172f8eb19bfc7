mount.hadafs(8)

# NAME

mount.hadafs - mount a HADAFS group

# SYNOPSIS

*mount.hadafs* [_OPTION_]... [_GROUP_ _DIRECTORY_]

# DESCRIPTION

*mount.hadafs* mounts the file system of a group of *hadafsd*(8) servers by FUSE, and
returns when the mount is usable. The servers come from [hadafs] in the config, and it
takes one that serves _GROUP_. With no operands, it mounts *group* on *mount*.

A mount uses one server, its _bridge_. It prefers one on its own host: one that
*servers* lists by this host's name, by one of its addresses, or as localhost. Among
several of those, or among all if there is none, it picks by *node* in [cluster], or
else by the number in this host's name. While that one is away, it uses another of
the group.

Root's mount serves every user, each with their own rights. Another user's mount serves
only that user. End it with *umount*(8), or *fusermount3 -u*. Its type is fuse.hadafs,
and *libio*(7) works on it.

# OPTIONS

*-c*, *--config* _FILE_
	The config. The default is *$SPILLWAY_CONF*, else _/etc/spillway.conf_.

*-o*, *--options* _LIST_
	Mount options, separated by commas; see below.

*--pid-file* _FILE_
	Write the mount's process id there.

*--log-file* _FILE_
	Log there. The default is _mount-hadafs.log_ in *log_dir*; without *log_dir*,
	syslog, or in the foreground standard error.

*--foreground*
	Do not go into the background. Readiness is reported to *$NOTIFY_SOCKET*.

*-f*
	Check the server, the key and the group, and mount nothing.

*-s*
	Ignore unknown mount options that follow.

*-h*, *--help*
	Show the options.

*--version*
	Show the version.

# MOUNT OPTIONS

*consistency*=close|strict|async, *key*=_FILE_
	In place of the config's.

*hard*, *soft*, *soft*=_SECONDS_, *failover*=_SECONDS_
	As in *mount.lwfs*(8). They concern the bridge. For the servers behind it, see
	*patience* in *spillway.conf*(5).

*retry*=_MINUTES_
	As in *mount.lwfs*(8).

*config*=_FILE_, *log_file*=_FILE_, *pid_file*=_FILE_
	As the options above, for _/etc/fstab_.

The options for the kernel, *mount*(8) and systemd are those of *mount.lwfs*(8). Among
them, a plain *async* is the kernel's option, and sets no consistency.

# NOTES

Consistency, the status attribute and signals are as in *mount.lwfs*(8). _hadafs.md_ in
the manual has HADAFS's own limits, and the layouts, which *hadash*(1) sets.

# EXIT STATUS

0 if the mount is usable or the check was good, 2 for bad usage, and 1 otherwise.

# EXAMPLE

In _/etc/fstab_:

```
default  /hadafs  hadafs  _netdev  0 0
```

# SEE ALSO

*spillway*(1), *hadash*(1), *spillway.conf*(5), *libio*(7), *hadafsd*(8), *mount.lwfs*(8)

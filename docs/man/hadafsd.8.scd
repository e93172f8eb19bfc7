hadafsd(8)

# NAME

hadafsd - a server of the HADAFS burst buffer

# SYNOPSIS

*hadafsd* [*-c* _FILE_] [*--index* _N_] [*--pid-file* _FILE_] [*--check*]

# DESCRIPTION

*hadafsd* is one member of a group of servers that together hold one file system. It
keeps its share of the names and the data in its _store_, a directory on its SSD.
It is also a _bridge_: a client talks to one server only, which forwards to the
others over the _mesh_.

There is no redundancy. While a member is away, a call that needs it waits for
*patience* seconds and then gives EIO. Other calls go on.

It stays in the foreground, and reports to *$NOTIFY_SOCKET* when it is ready. The
members of a group can start in any order. The very first time, they serve only
once all the servers in the config are up. *hadash*(1) changes groups.

# OPTIONS

*-c*, *--config* _FILE_
	The config: see *spillway.conf*(5). The default is *$SPILLWAY_CONF*, else
	_/etc/spillway.conf_.

*--index* _N_
	Be server _N_ of *servers* in [hadafs], counted from 0. The default is the only
	server, or else the one with this host's name.

*--pid-file* _FILE_
	Use this in place of _hadafsd-N.pid_ in *run_dir*.

*--check*
	Test the config, the key, the store and the members' host names, and exit. It
	changes nothing and listens nowhere, so it can run beside a live server.

*-h*, *--help*
	Show the options.

*--version*
	Show the version.

# THE STORE

The store is made at the first start, if its parent directory exists. One that
belongs to another server, is in use, or has a newer format is refused and left as
it is.

A new store in place of a lost one serves no share of its group, and the log says so.
Put the old one back, or give it up with *hadash group remove --lost*.

# RIGHTS

Started by root, it serves every user, and checks each request against the owners
and modes of the files. With *root_squash*, user 0 and group 0 become 65534. Started
by another user, it serves only that user.

Callers prove who they are as they do to *lwfsd*(8). Root on a node that has the key
can act as any user. Traffic is not encrypted, on the mesh either.

# SIGNALS

*SIGHUP*
	Reopen the log, and reload *root_squash*, *allow*, the limits per user, *lease*,
	*log_level* and *spin_us*; and for later staging, *read_only* and *root_squash*
	of [lwfs].
	Other keys need a restart. If the config has an error, that is logged and
	nothing changes.

*SIGTERM*, *SIGINT*
	Stop waiting for other members, finish the requests under way, close the store,
	and exit.

# FILES

_hadafsd-N.pid_, in *run_dir*
	The process id. The server holds a *flock*(2) on it for as long as it lives.

_hadafsd-N.sock_, in *run_dir*
	A Unix socket, open to every local user. It serves as the TCP port does, and
	also gives each user a ticket for themselves.

_hadafsd-N.log_, in *log_dir*
	The log. Without *log_dir*, it goes to standard error.

# EXIT STATUS

0 after a clean stop or a good check, 2 for bad usage, and 1 otherwise. A stop gives
1 if a request is still stuck after 5 seconds.

# EXAMPLE

With this in _/etc/spillway.conf_, run *hadafsd* on each of the eight hosts. They
listen on port 7200 for clients, and on 7201 for each other.

```
[hadafs]
servers = bb[01-08]
store = /ssd/hadafs
```

# SEE ALSO

*spillway*(1), *spillway.conf*(5), *hadash*(1), *libio*(7), *lwfsd*(8), *mount.hadafs*(8)

lwfsd(8)

# NAME

lwfsd - the I/O forwarding server of LWFS

# SYNOPSIS

*lwfsd* [*-c* _FILE_] [*--index* _N_] [*--pid-file* _FILE_] [*--check*]

# DESCRIPTION

*lwfsd* serves one directory, the export, to LWFS mounts and to LIBIO. The export
can be on any POSIX file system. Several servers may serve the same one; locks are
taken on the export itself, so they hold between servers.

It stays in the foreground, and reports to *$NOTIFY_SOCKET* when it is ready. It
keeps only limits and jobs' records, in *state_dir*, and can be restarted while
clients run. It needs Linux 5.14 or later, _/proc_, and the system calls
*openat2*(2) and *unshare*(2).

# OPTIONS

*-c*, *--config* _FILE_
	The config: see *spillway.conf*(5). The default is *$SPILLWAY_CONF*, else
	_/etc/spillway.conf_.

*--index* _N_
	Be server _N_ of *servers* in [lwfs], counted from 0. The default is the only
	server, or else the one with this host's name.

*--pid-file* _FILE_
	Use this in place of _lwfsd-N.pid_ in *run_dir*.

*--check*
	Test the config, the key, the export and the address's name, and exit. It
	listens nowhere, so it can run beside a live server.

*-h*, *--help*
	Show the options.

*--version*
	Show the version.

# RIGHTS

Started by root, it runs each request with its caller's user and groups, and no
more. Of a user's supplementary groups, the first 1,024 count. With *root_squash*,
user 0 and group 0 become 65534. Started by another user, it serves only that user.

A caller proves who it is with a ticket, from MUNGE or under the cluster key. A
ticket lasts 10 minutes, so a server's clock must be less than that ahead of any
node's. Root on a node that has either key can act as any user. Traffic is not
encrypted. Anyone who can reach the port can read the totals that *spillway status*
shows.

The server follows no symbolic link, and opens no device or FIFO. A client that
sends a malformed or oversized frame loses its connection, and the log says so.

# SIGNALS

*SIGHUP*
	Reopen the log, and reload *root_squash*, *read_only*, *lease*,
	*log_level* and *spin_us*. They apply at once, also to clients that are connected.
	*allow* and the limits per user apply to later logins and opens. Other keys need a
	restart. If the config has an error, that is logged and nothing changes.

*SIGTERM*, *SIGINT*
	Finish the requests under way, close every file, and exit. Locks are released.

# FILES

_lwfsd-N.pid_, in *run_dir*
	The process id. The server holds a *flock*(2) on it for as long as it lives.

_lwfsd-N.sock_, in *run_dir*
	A Unix socket, open to every local user. It serves as the TCP port does, and
	also gives each user a ticket for themselves.

_lwfsd-N.log_, in *log_dir*
	The log. Without *log_dir*, it goes to standard error.

# EXIT STATUS

0 after a clean stop or a good check, 2 for bad usage, and 1 otherwise. A stop gives
1 if a request is still stuck in the export after 5 seconds.

# EXAMPLE

Test a changed config, then apply it:

```
lwfsd --check && kill -HUP "$(cat /run/spillway/lwfsd-0.pid)"
```

# SEE ALSO

*spillway*(1), *spillway.conf*(5), *libio*(7), *hadafsd*(8), *mount.lwfs*(8)

rofsd(8)

# NAME

rofsd - keep ROFS images, and serve them by iSCSI

# SYNOPSIS

*rofsd* [*-c* _FILE_] [*--index* _N_] [*--pid-file* _FILE_] [*--check*]

# DESCRIPTION

*rofsd* keeps a copy of every image in its _store_, and serves each version as a
write-protected disk to any iSCSI initiator. On the same port it answers
*rofs*(1) and the other servers, from which it fetches whatever it lacks. Servers
can start in any order, and can be added to the list or taken from it.

It builds images with *mksquashfs*(1), from directories under *sources*, with the
asking user's rights. Unless root has started it, it builds only for its own user.
Each build may take every processor. *builds*, *images_per_user* and
*space_per_user* in *spillway.conf*(5) limit them.

It stays in the foreground, and reports to *$NOTIFY_SOCKET* when it is ready. Each
connection takes a thread and up to two descriptors.

# OPTIONS

*-c*, *--config* _FILE_
	The config: see *spillway.conf*(5). The default is *$SPILLWAY_CONF*, else
	_/etc/spillway.conf_.

*--index* _N_
	Which of [rofs] *servers* this is, from 0. The default is the only server, or
	else the one with this host's name.

*--pid-file* _FILE_
	In place of _rofsd-N.pid_ in *run_dir*.

*--check*
	Tests the config, the key and the store's format, and changes nothing.

*--help*, *--version*
	Print the options, or the version.

# SIGNALS

*SIGHUP*
	Opens the log again, and reloads *allow*, *allow_initiators*, *sources*,
	*root_squash*, the limits and *log_level*. Sessions go on.

*SIGTERM*, *SIGINT*
	Stop it. Nodes move to the next server.

# FILES

_RUN_DIR/rofsd-N.sock_
	Where users of this machine prove who they are.

# SEE ALSO

*rofs*(1), *spillway*(1), *spillway.conf*(5)

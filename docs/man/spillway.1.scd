spillway(1)

# NAME

spillway - run and watch a Spillway cluster

# SYNOPSIS

*spillway up* _DIR_ [_OPTION_...]++
*spillway down* _DIR_++
*spillway status* [*-c* _FILE_] [*--json*]++
*spillway top* [*-c* _FILE_] [_OPTION_...]++
*spillway report* [*-c* _FILE_] [*--job* _JOB_] [*--user* _USER_] [*--json*|*--html* _FILE_]++
*spillway drain* [*-c* _FILE_] [_OPTION_...] _SERVERS_++
*spillway qos* *set*|*clear*|*list* [*--job* _JOB_|*--user* _USER_] [_OPTION_...]++
*spillway assign* [*--job* _JOB_] [_SERVERS_|*--auto*|*--clear*] [_OPTION_...]++
*spillway job* _COMMAND_ [_OPTION_...] [_JOBID_]++
*spillway run* [*-c* _FILE_] [*--plugins*] [*--*] _PROGRAM_ [_ARGUMENT_...]++
*spillway env* [*-c* _FILE_] [*--plugins*] [*--json*]

# DESCRIPTION

*up* and *down* run a whole cluster on one machine. *status*, *run* and *env*
work there and on a real cluster alike. *job* has a page of its own,
*spillway-job*(1).

*-c*, *--config* _FILE_
	The config: see *spillway.conf*(5). The default is *$SPILLWAY_CONF*, else
	_/etc/spillway.conf_. It may come before or after the command's name. *up*
	and *down* always use _DIR/spillway.conf_.

*-h*, *--help*
	Show the commands, or the options of one.

*-V*, *--version*
	Show the version.

# SPILLWAY UP

Creates a cluster in _DIR_, starts its servers on free ports, mounts them, and
returns when everything is usable. If something fails to start, *up* stops
whatever else it started.

Started by root, the cluster serves every local user with their own rights, and
does not squash root. Started by another user, it serves only that user, who must
be able to open _/dev/fuse_.

Run again, *up* restarts whatever has died, on the same ports, and leaves the rest
running. It keeps all data, and your changes to the configs.

*--servers* _N_
	Servers of each kind, up to 256. The default is 1. The HADAFS servers form
	the group _default_. It keeps its size once it has stores, and *up* then says so.

*--nodes* _N_
	Client nodes, up to 256. They share no client state, and node _K_ starts on
	server _K_ mod the number of servers. The default is 1.

*--consistency* close|strict|async
	When one node sees another's writes: see *mount.lwfs*(8). The default is
	close. async is for HADAFS, and gives LWFS close.

*--export* _PATH_
	Serve this existing directory in place of _DIR/global_.

*--transport* tcp|verbs|auto
	How nodes reach the servers; the default is tcp. verbs needs the *--address*
	of an RDMA device, and turns *pass_descriptors* off, so that HADAFS uses the
	device too.

*--address* _IP_
	Where the servers listen. The default is 127.0.0.1. Traffic is not encrypted.

*--no-mount*
	Start only the servers. Programs that have *libio*(7) and the config still reach
	the mount paths, and *status* does not count absent mounts as down.

An option that is left out keeps the cluster's present setting, except
*--no-mount*. *--nodes* can be raised at any time, and not lowered. Any other
option that differs from the config is written into it if the cluster is down, and
refused if any of it runs. To run without one of the file systems, remove *servers*
from its section, and its servers' own sections.

## What DIR holds

_spillway.conf_
	An ordinary config, for the servers and node 0. A file of that name whose
	*run_dir* is not _DIR/run_ is some other cluster's, and *up* refuses it.

_key_
	The cluster key.

_global/_
	What LWFS exports. Under root it has mode 1777.

_ssd/0/_, _ssd/1/_, ...
	The stores of the HADAFS servers. To use another disk, mount it on _ssd/_ or make
	that a symbolic link, before the first *up*.

_images/0/_, _images/1/_, ...
	The stores of the ROFS servers.

_state/_
	What the servers keep over a restart, such as the records of jobs.

_lwfs/_, _hadafs/_, _rofs/_
	Node 0's mount paths. *rofs*(1) mounts images under the last. *status* shows
	those mounts as _mount-rofs_, *down* ends them, and *up* clears away any whose
	process has died.

_node1/_, _node2/_, ...
	Further nodes, each with its own _spillway.conf_ and mount paths. *up* keeps such
	a config in step with the main one, until you change it.

_run/lwfsd-0.pid_, _run/hadafsd-0.pid_, _run/mount-lwfs-0.pid_, _run/mount-hadafs-0.pid_, ...
	The process ids of each server, and of each node's mount. A process holds a
	*flock*(2) on its file for as long as it lives.

_log/_
	A log for each, named alike.

# SPILLWAY DOWN

Unmounts and stops the cluster in _DIR_, and returns when its processes have gone.
The data and the configs stay. It works when servers or mounts are dead or stopped,
when a config is broken, and when the cluster is down already. A busy mount is
detached, and its users get errors.

Only a process that holds the lock on its pid file is signalled. It gets SIGTERM,
and SIGKILL 5 seconds later.

# SPILLWAY STATUS

Asks every server, and this node's mounts, how they are. Given the main config of
a cluster from *up*, it asks every node's mounts. All are asked at once, and one
that takes over 3 seconds is down. It needs no key.

*--json*
	Print one object with the lists *servers* and *mounts*.

[[ *Field*
:[ *Of*
:< *Meaning*
|  name
:  both
:  as lwfsd-0 or mount-lwfs-0
|  up
:  both
:  whether it answered
|  error
:  both
:  why not; then the totals are absent
|  requests, read_bytes, write_bytes
:  both
:  totals since it started
|  address
:  servers
:  host:port
|  metrics_url
:  servers
:  where Prometheus finds it; null if the config has no *metrics*
|  connections, sessions, open_files
:  servers
:  how many it has now
|  delayed
:  servers
:  requests that have waited for a limit or a fair share
|  ailments
:  servers
:  a list of slow, failing, nearly full and draining; empty if it is healthy
|  path
:  mounts
:  the mount path
|  server, consistency
:  mounts
:  what it is using
|  transport
:  both
:  tcp or verbs: how this node reaches the server, or the mount last did
|  why_not_verbs
:  both
:  the cause and the fix, if the server offers verbs and auto took TCP

A mount's totals leave out what LIBIO sends straight to the server.

# SPILLWAY TOP

Shows who is using the servers of LWFS and HADAFS: bytes and requests in the last
second, their mean queue wait and service time, and totals. Users see only their own
jobs, and each server's totals. The arrow and page keys scroll, and *q* quits.

*--by* job|user|node|server
	What a line stands for. The keys *j*, *u*, *n*, *s* and Tab change it.

*--sort* traffic|read|write|metadata|wait
	What comes first, and what the bars show. Traffic counts a metadata request as
	64 KiB. The key *o* changes it.

*--job* _JOB_, *--user* _USER_
	Count only that job, or that user.

*--interval* _SECONDS_
	The time between updates: 1 to 3,600. The default is 1.

*--once*
	Print one table, as it also does with no terminal.

*--json*
	Print one object, whose *rows* have their names, *read_bytes*, *write_bytes*,
	*reads*, *writes* and *metadata_ops*; the same under *per_second*; and
	*mean_wait* and *mean_service* in seconds.

# SPILLWAY REPORT

Tells what a job read and wrote, how it did so, and what would make that faster. The
job may still run. Users see only their own. If a server is down, it shows what the
others know, and fails.

*--job* _JOB_
	The job's *$SPILLWAY_JOB* or *$SLURM_JOB_ID*, or '' for I/O outside any job.
	Without it, the latest jobs are listed.

*--user* _USER_
	Only that user's part, by name or number.

*--html* _FILE_
	Write one page, with plots, that needs no other file. With -, print it.

*--json*
	Print one object. A list has *jobs*, each with the first three rows below.

[[ *Field*
:< *Meaning*
|  job, uid, program, nodes
:  the job, its busiest user and program, and how many nodes it used
|  start, end
:  of its I/O, in seconds since the epoch
|  read_bytes, write_bytes, metadata_ops, peak_bytes_per_second
:  its totals
|  pattern
:  metadata_heavy; and read and write, each null or with layout, sequential, small, calls, processes and files
|  advice
:  a list of sentences
|  ways, sizes
:  the programs' calls, by way in and by size
|  files, by_node, by_server
:  the busiest, with their bytes
|  served
:  the servers' side: bytes, lent bytes, requests by kind, and latency in seconds. A histogram's buckets end at 4 µs, 8 µs and so on.
|  timeline
:  start and step in seconds, and lists of read_bytes, write_bytes and metadata_ops
|  users, missing_servers, version
:  all who used the job's name, the servers that did not answer, and 1

# SPILLWAY DRAIN

Moves all clients off forwarding servers, and returns when those can be stopped. Programs
see no error. _SERVERS_ is a host list of names, as lwfsd-[0-3], or of hosts. Only the
user who runs the servers may do this.

It waits for the open files that can't move yet, such as locked ones. _failover.md_ in the
manual lists them.

*--timeout* _SECONDS_
	Stop waiting then, and exit 1. The drain goes on.

*--force*
	Drain even if no other server takes work. Clients then stay until one does.

*--undo*
	Take work again, as a server also does after a restart.

*--json*
	Print *servers*: a list with *name*, *open_files*, and a *state* of serving, draining
	or drained.

# SPILLWAY QOS

*set* limits or weights a job or a user, *clear* undoes all of that, and *list*
shows what is set. A limit is a total over all servers of LWFS and HADAFS. It holds
at once, outlives restarts, and only ever delays. A server that is down is named in
a warning, and gets the change when it is back.

Only an administrator may set and clear. Others see the limits of jobs, and their
own. A setting that is left out stays as it is, and the value none clears one.

*--job* _JOB_
	A job, as in *$SPILLWAY_JOB* or *$SLURM_JOB_ID*.

*--user* _USER_
	A user's name or number. The limits are for all their jobs together.

*--bandwidth* _SIZE_
	Bytes read and written a second, from 64KiB up.

*--ops* _N_
	Requests to the servers a second.

*--weight* _N_
	A job's share of a busy server, from 1, the default, to 1,000. A user's weight
	is that of each of their jobs that has none.

*--json*
	Print one object with the list *limits*. Each has *job*, or *user* and *uid*,
	and *bandwidth*, *ops* and *weight*, which are null if not set.

# SPILLWAY ASSIGN

Gives a job its own LWFS forwarders, in the place of any that it had. Other jobs
keep off them, and a running job moves with its open files. _SERVERS_ is a host list
of names, as _lwfsd-[0-3]_, or of hosts in *[lwfs] servers*. Only an administrator
may assign. With no change to make, it shows the assignments.

*--job* _JOB_
	The job.

*--auto*
	Choose by earlier runs of the job's user and program, and by the present load,
	and say why. A job that needs little gets none of its own, but keeps any that
	it has.

*--user* _USER_, *--program* _NAME_
	For *--auto*, if the job has done no I/O yet. With no program, all the user's
	runs count.

*--clear*
	Let the job use the common forwarders again.

*--json*
	Print one object with the list *assignments*, each with *job* and *servers*,
	and after *--auto* the *reason*.

# SPILLWAY RUN AND ENV

*run* becomes _PROGRAM_, with _libio.so_ added at the end of *$LD_PRELOAD*, or in
the place of a _libio.so_ that is there already. LIBIO finds the mounts by itself,
and needs a config only if nothing is mounted. One given with *-c* is checked, and passed on as
*$SPILLWAY_CONF*.

*--plugins* also adds those for HDF5 and NetCDF files on HADAFS: see
*hadafs-plugins*(7). They do need a config, which is checked and passed on.

*env* prints the same variables as commands for a POSIX shell, or with *--json* as
an object.

The loader splits *$LD_PRELOAD* at spaces. If Spillway is installed under a name
with one, the library's directory goes first in *$LD_LIBRARY_PATH* instead. A name
with a colon cannot be used.

# EXIT STATUS

0 on success, 1 on any failure, and 2 for bad usage. *status* gives 1 if anything
is down, and names it. *run* gives the status of _PROGRAM_, or 126 if that cannot
be run and 127 if it is not found.

# EXAMPLES

Write on one node with LIBIO, and read on another, through another server:

```
spillway up /tmp/c --servers 2 --nodes 2
spillway run cp -r /usr/include /tmp/c/lwfs/
diff -r --no-dereference /usr/include /tmp/c/node1/lwfs/include
spillway status -c /tmp/c/spillway.conf
spillway down /tmp/c
```

Use LIBIO for every program that this shell starts:

```
eval "$(spillway env)"
```

# SEE ALSO

*spillway-job*(1), *hadash*(1), *rofs*(1), *spillway.conf*(5), *libio*(7), *hadafsd*(8),
*lwfsd*(8), *mount.hadafs*(8), *mount.lwfs*(8), *rofsd*(8)

The manual starts at _PREFIX/share/doc/spillway/README.md_.

spillway.conf(5)

# NAME

spillway.conf - the config of a Spillway cluster

# DESCRIPTION

Every daemon and command reads the file given with *-c*, else *$SPILLWAY_CONF*,
else _/etc/spillway.conf_. One file can serve a whole cluster, and each server's
*--check* tests one.

*spillway up* writes a commented one, which trusts its one machine. To make a real
cluster's from it, remove *node*, *transport*, *sources*, *pass_descriptors* and
each *root_squash*, so that they have their defaults.

Nothing is skipped: an unknown section or key, a bad value, or a key that is set
twice is an error, and is named by file and line.

# SYNTAX

A line is a *[section]*, a *key = value*, or empty. Names and keywords may be in any
letter case, and blanks around them are ignored. A section may appear more than
once. A value ends with its line.

A comment starts with *#* or *;* at the start of a line or after a blank. To keep
those, or blanks at either end, put the value in single or double quotes. Between
double quotes, *\\"* stands for a quote and *\\\\* for a backslash.

The file is UTF-8, with lines ended as on any system. It may have 4 MiB, and a line
64 KiB.

## Values

_PATH_
	A relative path starts from the file's directory. Neither *~* nor variables
	are expanded.

_SIZE_
	A whole number with an optional unit: 4096, 4k, 1M, 2GiB. Every unit is a power
	of 1,024.

_HOSTS_
	Up to 65,536 of _name_ or _name_:_port_, with commas or blanks between. Brackets
	hold numbers and ranges, and keep leading zeros: *fwd[01-16,20]*,
	*rack[1-2]n[1-8]*, *localhost:[7100-7103]*. An IPv6 address is written as
	*[::1]:7100*.

yes|no
	Also true and false, on and off, 1 and 0.

# [cluster]

*key* = _PATH_
	The cluster key, the same on every server and, without *munge*, every node: any
	32 to 4,096 bytes, in a file that only its owner can read or write. Root on a node
	that has the key can act as any user. The default is _/etc/spillway/key_.

*munge* = yes|no
	Whether MUNGE vouches for users. Mounts, LIBIO, libhadafs and the commands then
	work where the key is missing or can't be read, so only the servers need it.
	They must run as root. Root on a node that has MUNGE's key can act as any user.
	The default is no.

*munge_socket* = _PATH_
	The socket of *munged*(8), if it is not in the usual place.

*run_dir* = _PATH_
	Where pid files and the servers' Unix sockets go. The default is
	_/run/spillway_.

*log_dir* = _PATH_
	Where logs go. Without it, daemons log to standard error and mounts to syslog.

*state_dir* = _PATH_
	Where each server keeps what outlives a restart, in a directory of its own
	name. The default is _/var/lib/spillway_.

*log_level* = error|warning|info|debug
	The default is info.

*transport* = auto|tcp|verbs
	How nodes reach LWFS and HADAFS, and HADAFS servers each other. verbs is
	InfiniBand or RoCE, at the addresses and ports in *servers*, and fails where
	they can't be had. auto takes verbs where both ends have them, and else TCP.
	A server always listens on TCP too. Traffic is not encrypted. The default is
	auto.

*node* = _NUMBER_
	This node's number. Node _K_ starts on server _K_ mod the number of servers.
	Without it, the host name decides. For HADAFS, servers on the node's own host
	come first.

*lease* = _SECONDS_
	How long a client's session, with its open files and locks, outlives its last
	sign of life: 1 to 86,400. The default is 60. It is also how long after a failover
	fsync waits for the old server, if that has writes which it has not synced.

*failover* = _SECONDS_
	About how long a client waits for a server that does not answer, before it goes to
	another: 1 to 3,600. The default is 5. A server that is only slow is never left.

*fuse* = yes|no
	Whether this node mounts the file systems. With no, *libio*(7) serves the mount
	paths by itself, and *spillway up* mounts nothing. The default is yes.

*spin_us* = _MICROSECONDS_
	How long a thread polls for the next message before it sleeps: 0 to 1,000,000.
	The default is 100.

*avoid_unhealthy* = yes|no
	Whether new sessions and new HADAFS files keep off servers that are slow,
	failing or nearly full. The servers read it. The default is yes.

*monitoring* = yes|no
	Whether servers count what each job does, and clients tell them. With no,
	*spillway top*, *spillway report* and the metrics have nothing. The default is yes.

*metrics* = yes|no
	Whether each daemon serves _/metrics_ to Prometheus: where it listens for
	clients, but two ports up, unless *metrics_hosts* says otherwise. The default
	is no.

*metrics_token* = _PATH_
	A file of 16 to 256 characters, which only the servers' user should be able to
	read. A scraper on another machine gets series by job only if it sends that as its
	bearer token.

*record_days* = _NUMBER_
	How long a job's record outlives its last change: 1 to 3,650. The default is 30.

# [lwfs]

*servers* = _HOSTS_
	The forwarding servers. The first is lwfsd-0. The default port is 7100.

*export* = _PATH_
	The directory that they serve. *hadash*(1) stages to and from it, so each
	*hadafsd* needs it at this path too.

*forwarder_bandwidth* = _SIZE_
	The bytes a second that one forwarder can carry, by which
	*spillway assign --auto* counts how many a job needs. The default is 1G.

*mount* = _PATH_
	Where this node mounts it.

*consistency* = close|strict
	When another node sees a write: after close, fsync or unlock, or with strict at
	once. See *mount.lwfs*(8). The default is close.

*root_squash* = yes|no
	Whether root on a node acts as nobody. The default is yes.

*allow* = _HOSTS_
	Who may log in: hosts, as cn[0001-4096], and up to 64 addresses or networks, as
	10.1.0.0/16 or fd00::7. A server looks the names up when it starts or reloads, and
	logs any that it can't find. Programs on its own node may always use its Unix
	socket. The default is all.

*read_only* = yes|no
	With yes, every change to the export gives EROFS, and so does staging out. The
	default is no.

*connections_per_user* = _NUMBER_
	A user's further connections to one server are refused, and the calls that
	needed them give EUSERS. The default is 16,384, or half of the server's limit on
	descriptors if that is less.

*open_files_per_user* = _NUMBER_
	A user's further opens on one server give EMFILE. Each process that has
	byte-range locks on a file counts as one more. The default is 65,536, or a fifth
	of the server's limit on descriptors if that is less.

*threads* = _NUMBER_
	The most requests that a server runs at once: 1 to 4,096. The default is 128.

*read_ahead* = _SIZE_
	How far ahead of a sequential reader data is fetched, up to 1G. The default is
	4M.

*metrics_hosts* = _HOSTS_
	Where the servers serve _/metrics_, one for each, in their order. The default port
	is 7102. [hadafs] and [rofs] have this key too, with 7202 and 3262.

*fence_command* = _COMMAND_
	Clients leave a silent server only once this has succeeded. Another server runs it
	by _/bin/sh_, with the silent one's host as $1 and its port as $2, if it can't reach
	that server either. It must stop that server for sure, as by cutting its power,
	within 120 seconds. By default there is none.

# [lwfsd-N]

What differs for server _N_, counted from 0 in *servers*.

*listen* = _name_[:_port_]
	Where it listens, if that is not where the nodes reach it. Both parts default
	to its entry in *servers*.

*path* = _PATH_
	Where it has the export mounted. The default is *export*.

# [hadafs]

*servers* = _HOSTS_
	The servers of all groups, up to 1,024. The first is hadafsd-0. The default port
	is 7200. A store is made for one place in the list, so add servers only at its
	end, and keep the places of those that are gone.

*mesh* = _HOSTS_
	Where the servers reach each other: one host for each, in the same order. The
	default port is 7201. Without this key, each has its host in *servers*, and the
	port after its own.

*group* = _NAME_
	The group that this node uses, and that servers with new stores found: up to 63
	letters, digits, dots, underscores and hyphens, the first a letter or digit.
	*hadash*(1) makes others. The default is default.

*store* = _PATH_
	The directory on each server's SSD that holds its names and data. It is made if
	its parent exists. Servers on one host each need their own, in [hadafsd-N].

*mount* = _PATH_
	Where this node mounts the group.

*consistency* = close|strict|async
	As in [lwfs]. async allows the other bridges to see a file up to a second late;
	this version treats it as close.

*patience* = _SECONDS_
	How long a call waits for a server of the group that is away, before it gives
	EIO: 1 to 86,400. The default is 30.

*pass_descriptors* = yes|no
	Whether a server lets programs on its own node read and write its SSD themselves,
	which is several times faster. A hostile one could then fill the SSD. The default
	is no.

*root_squash*, *allow*, *connections_per_user*, *open_files_per_user*, *threads*,
*read_ahead* and *fence_command* are as in [lwfs].

# [hadafsd-N]

What differs for server _N_, counted from 0 in *servers*.

*listen* = _name_[:_port_]
	As in [lwfsd-N]. Unless *mesh* is set, the server also listens for the mesh on
	this _name_.

*store* = _PATH_
	In place of the one in [hadafs].

# [rofs]

*servers* = _HOSTS_
	The image servers. The first is rofsd-0. The default port is 3260.

*store* = _PATH_
	The directory in which each server keeps its copy of every image.

*sources* = _PATH_
	Images are built only from directories under this one, as the servers see it.
	The default is *export* in [lwfs].

*mount* = _PATH_
	The directory under which this node mounts images.

*allow* = _HOSTS_
	Who may connect, as in [lwfs]. Include the servers themselves.

*connections_per_user* = _NUMBER_
	As in [lwfs], for the *rofs* command.

*builds* = _NUMBER_
	How many builds a server runs at once, each with about 512 MiB of memory: 1 to
	1,024. A user may have two of them. Others are refused. The default is 8.

*images_per_user* = _NUMBER_
	How many versions a user may keep. With 0, only administrators build. The
	default is 256.

*space_per_user* = _SIZE_
	How large they may be together. The default is 256G.

*allow_initiators* = _PATTERN_, ...
	The iSCSI names that may log in, with wildcards as in the shell. The default is
	all. A mount through libiscsi is iqn.2026-01.io.spillway.node:_HOST_.

*initiator* = auto|kernel|fuse
	How root's mounts reach the servers. auto, the default, takes the kernel's
	initiator if iscsi_tcp is loaded and iscsid runs.

*read_ahead* = _SIZE_
	How far a mount fetches ahead of a sequential reader: up to 16M. The default is
	8M.

*patience* = _SECONDS_
	How long a read waits while no server answers, before it gives EIO: 1 to
	86,400. The default is 60.

*root_squash* = yes|no
	Whether builds read as nobody in the place of root, and of its group. The
	default is yes.

# [rofsd-N]

*listen* and *store*, for server _N_, as in [hadafsd-N].

# EXAMPLE

```
[cluster]
log_dir = /var/log/spillway

[lwfs]
servers = fwd[01-04]
export = /lustre
mount = /lwfs

[lwfsd-3]
path = /mnt/lustre   # fwd04 has it elsewhere

[hadafs]
servers = bb[01-08]
store = /ssd/hadafs
mount = /hadafs

[rofs]
servers = fwd[01-04]
store = /ssd/rofs
mount = /rofs
```

# SEE ALSO

*spillway*(1), *hadafsd*(8), *lwfsd*(8), *mount.hadafs*(8), *mount.lwfs*(8),
*rofs*(1), *rofsd*(8)

hadash(1)

# NAME

hadash - query, fill, empty and manage the HADAFS burst buffer

# SYNOPSIS

*hadash ls* [*-ladh*] [_PATH_]...++
*hadash stat* _PATH_...++
*hadash where* _PATH_...++
*hadash find* [_PATH_]... [_EXPRESSION_]++
*hadash du* [*-sbkmha*] [*-d* _DEPTH_] [_PATH_]...++
*hadash df* [*-hkb*] [_PATH_]++
*hadash rm* [*-rf*] _PATH_...++
*hadash layout* _DIR_ [local | striped [*--stripe-size* _SIZE_]]++
*hadash stage-in* [_OPTION_]... _SRC_... _DEST_++
*hadash stage-out* [_OPTION_]... _SRC_... _DEST_++
*hadash drain* [_OPTION_]... _DIR_ _DEST_++
*hadash tasks* | *wait* _ID_... | *cancel* _ID_...++
*hadash group* list|create|add|remove|limit|delete ...++
*hadash fsck* [*--repair*]

# DESCRIPTION

*hadash* has the servers of a HADAFS group do the work, on their own tables and all
at the same time. They act with its user's rights.

A _PATH_ is an ordinary path under *mount* of [hadafs], which need not be mounted, or
under any mount of a whole group; a bind mount of a subdirectory is refused. It may be
relative. Put *--* before one that starts with a dash; for *find*, write *./-name*.

The servers can't see a file system that is mounted on a directory inside HADAFS or
LWFS. A _PATH_ in one is refused, and so are *rm*, *--move* and *--delete* on a tree
that contains one. Other commands on such a tree warn, and take what the mount hides.

A query enters only directories that its user may both read and search. With a server
down it gives what the others have, says that the answer is incomplete, and exits
with 1.

# OPTIONS

These go before or after the command.

*-c*, *--config* _FILE_
	The config: see *spillway.conf*(5). The default is *$SPILLWAY_CONF*, else
	_/etc/spillway.conf_.

*--group* _NAME_
	The group, in place of the config's or the mount's.

*--json*
	Print JSON; see below.

*--help*, *-V*, *--version*
	Show the options, or the version.

# QUERIES

*ls*
	List directories, sorted by name. *-l* adds modes, owners, sizes and times, *-a*
	the names that start with a dot, and *-h* gives sizes such as 1.5G. *-d* lists a
	directory itself.

*stat*
	Show all that is known of each file.

*where*
	Show each file's layout, the servers with its content, and the one with its record.

*layout*
	Show a directory's layout, or set it for what is made there from now on. A _local_
	file lies whole on its creator's server, and a _striped_ one is spread over the
	group. *--stripe-size* takes a multiple of 4k up to 1G; the default is 1M.

*du*
	As *du*(1), with *-s* or *--summarize*, *-d* or *--max-depth*, *-a* or *--all*, *-b* or
	*--bytes*, *-k*, *-m*, *-h* or *--human-readable*, *--apparent-size* and *--total*.
	*-c* is the config here.

*df*
	Show each server's state and room. *-k* and *-b* give KiB and bytes. Servers that
	share a disk each count it.

*rm*
	Remove files, and with *-r* or *--recursive* trees. With *-f* or *--force*, a missing
	_PATH_ is no error. It never asks, and follows no link at the end of a _PATH_.

## find

It gives the answers of GNU *find*(1), and rounds sizes and ages in the same way. A
directory comes before what is in it; otherwise the order is arbitrary. Links are not
followed. An expression has up to 4,096 terms, nested up to 256 deep.

Tests
	*-name*, *-iname*, *-path*, *-ipath*, *-wholename*, *-type*, *-size*, *-empty*,
	*-mtime*, *-mmin*, *-atime*, *-amin*, *-ctime*, *-cmin*, *-newer*, *-user*, *-group*,
	*-uid*, *-gid*, *-links*, *-inum*, *-perm* in octal, *-true*, *-false*

*-server* _SERVER_
	The file's layout has that server.

*-lost*
	Some of the file's content is known to be lost. Reading that gives EIO, until the
	file is truncated to nothing.

Operators and depth
	*( )*, *!*, *-not*, *-a*, *-and*, *-o*, *-or*, *-mindepth*, *-maxdepth*, *-xdev*

Actions
	*-print*, *-print0*, and *-printf* with widths, escapes, and %p %f %h %P %H %l %d %s
	%b %k %m %M %n %i %y %u %U %g %G %a %c %t %A %C %T. For *-exec* or *-delete*, use
	*-print0* and *xargs -0*.

# STAGING

*stage-in* [_OPTION_]... _SRC_... _DEST_++
*stage-out* [_OPTION_]... _SRC_... _DEST_
	Have the servers copy from the global file system into HADAFS, or back, with
	your rights. A global path lies under the LWFS export or its mount path.

	The result is that of *rsync -aHSX*. _SRC_/ stands for what is in _SRC_. A
	_DEST_ that is a link to a directory is followed, and one that is missing is
	made. A file with its source's size and time is not copied again. Of two
	sources with one name, the first counts.

	A terminal shows the progress, the rate and the time left. An interrupt cancels
	the task. _staging.md_ in the manual has the promises and the limits.

*drain* [*--exclude* _PATTERN_]... [*--bwlimit* _RATE_] _DIR_ _DEST_
	Copy each file under _DIR_ to its place under _DEST_ once it is closed, now
	and until the task is cancelled. It prints the task's id, and deletes nothing.

*tasks*
	List your tasks, and the detached ones of the last 7 days. The servers' own
	user sees everyone's.

*wait* _ID_...
	Wait for a task to end, print its failures, and exit as it would have. For a
	drain, wait until all files are closed and copied.

*cancel* _ID_...
	End a task. Whole copies stay, and unfinished ones are removed.

These options are for *stage-in* and *stage-out*:

*-n*, *--dry-run*
	Only print what would be copied or deleted.

*-v*, *--verbose*
	Print what is copied or deleted.

*--checksum*
	Compare files by their content, whatever their times.

*--delete*
	Delete from the directories of _DEST_ what those of _SRC_ don't have, unless
	it is excluded. Nothing is deleted if part of the source could not be read,
	or a server is down.

*--exclude* _PATTERN_
	Leave out what matches, as *rsync*(1) does.

*--bwlimit* _RATE_
	Copy at most _RATE_ bytes a second, on all servers together: *200M*, say. The
	least is *16k*.

*--move*
	Remove each file from _SRC_ once its copy is verified and synced. Directories
	stay, and so do two files that would get the same name. So does a file that is
	open for writing in HADAFS. After a server has failed, it first waits for the
	writers to come back. It implies *--checksum*, and does not go with *--delete*.

*--detach*
	Print the task's id and return. The task outlives the command, and waits for
	a server that restarts.

# GROUPS

The servers in the config start as one group. _SERVERS_ are *hadafsd-*_N_, _N_, or
hosts from the config, with ranges as in *hadafsd-[2-3]* or *bb[05-08]*. Only the user
that the servers run as may change a group, and all its members must be up.

Clients carry on during a change. The command waits for its end, but the servers
finish it by themselves, after a crash too. Run the command again to wait again.

*group list*
	Show each group, its servers, and the servers that are in none. A server is _up_,
	_down_, _joining_, _leaving_, or _replaced_: its store is not the one that has its
	share.

*group add* _GROUP_ _SERVERS_...
	Add servers that are in no group, and move their share of the names to them.
	Content stays where it is. Their stores are emptied first. For a new machine,
	append it to *servers* in every config and start it; the others need no restart.

*group remove* _GROUP_ _SERVERS_...
	Move content and names off the servers. It waits for, and names, each file that is
	pinned by a passed descriptor, is locked, or is deleted but still open. A server
	that has left is still the bridge of the clients that it had, so stop it only when
	those are unmounted.

*group remove* _GROUP_ _SERVERS_... *--lost*
	Give up servers that are down or replaced, repair the group as *fsck* does, and
	list what is lost. Files whose name and record were both there can't be listed.

*group create* _GROUP_ _SERVERS_... [*--users* _USERS_]
	Make an empty group of servers that are in none. It is refused while one of them
	has clients of its last group; *--force* cuts those off.

*group limit* _GROUP_ _USERS_
	Admit only these users, and root: up to 256 names or numbers, with commas between.
	*all* admits everyone. Files that are open stay so.

*group delete* _GROUP_
	End an empty group, and free its servers. With *--force* it destroys the files too.

*fsck*
	Check names against records, and records against content, while clients run. It is
	for the same user as a change is. Content that is known to be lost, and data that
	belongs to no file, are mentioned but are no faults.

*fsck --repair*
	Restore missing names, remove names whose file is gone, and mark lost content. A
	lost directory is made anew, open only to the servers' user; if its name is lost
	too, as _lost+found/#INODE_.

# JSON

*ls*, *stat*, *where* and *find* print an array of objects with _path_, _type_ (a letter,
as for *-type*), _size_, _blocks_, _mode_, _links_, _uid_, _gid_, _inode_ (a string),
_atime_, _mtime_ and _ctime_ (seconds, each with an _\_ns_ field), _layout_, _servers_,
_home_, _lost_, and for a link _target_. *du* gives _path_ and _bytes_, *layout* _path_
and _layout_, and *fsck* _path_, _text_, _lost_, _repaired_ and _harmless_.

*df* gives _group_ and its _servers_, each with _name_ and _state_; they and the whole have
_size_, _used_ and _available_. *group list* gives _groups_, each with _name_, _epoch_,
_state_, _users_ and _servers_, and the _free_ servers.

A task has _id_, _kind_, _state_ (running, waiting, done, failed or
cancelled), _server_, _uid_, _detached_, _source_, _source\_count_, _destination_,
_started_, _ended_, _files_, _files\_done_, _files\_copied_, _files\_open_,
_files\_deleted_, _bytes_, _bytes\_done_, _bytes\_copied_ and _failures_. Except in
*tasks* it has _errors_ too, each with _path_ and _cause_; and with *-n* or *-v*,
_copied_ and _deleted_.

A name that is not UTF-8 has \\xNN in place of the stray bytes, and is given exactly in
a second field, such as _path\_base64_.

# EXIT STATUS

0 on success, 2 for bad usage, and 1 after any failure, even of one file.

# EXAMPLES

```
hadash find /hadafs/run -name '*.h5' -size +1G -mtime +7 -printf '%s %p\\n'
hadash du -h -d 1 /hadafs
hadash stage-in /lwfs/me/input/ /hadafs/me/input
id=$(hadash stage-out --move --detach /hadafs/me/results /lwfs/me)
hadash group remove default 'bb[07-08]'
hadash group create project 'bb[07-08]' --users 1001,1002
mount -t hadafs project /project
```

# SEE ALSO

*hadafsd*(8), *mount.hadafs*(8), *spillway.conf*(5), *find*(1), *du*(1), *rsync*(1)

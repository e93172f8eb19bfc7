rofs(1)

# NAME

rofs - build, share and mount read-only images

# SYNOPSIS

*rofs* [*-c* _FILE_] _COMMAND_ [_OPTION_]... [_ARGUMENT_]...

# DESCRIPTION

An image holds a directory that no longer changes, such as a Python environment
or a data set. Every *rofsd*(8) keeps a copy, and nodes mount it as a disk.

An image is known as _NAME_:_VERSION_. Each part has up to 64 letters, digits,
dots, underscores, plus signs and hyphens, and starts with a letter or digit.
Without a version, a new image gets the next number, and other commands take the
newest that you may read. A version never changes.

# COMMANDS

*rofs build* _DIR_ _NAME_[:_VERSION_] [*--share* _WHO_] [*--order-by* _TRACE_] [*--quick*]
	Has a server pack _DIR_, with your rights, and copy the image to every other.
	_DIR_ is on the global file system, and may be given by its LWFS mount path.
	The version appears once all servers have it. If one is away, the command
	fails, and the version appears when that server is back.

	*--share* is as *rofs share*. *--order-by* puts the files of a trace first, and
	a mount then fetches them at once. *--quick* packs by plain LZ4 instead of
	LZ4HC, many times faster and into a larger image.

*rofs publish* _IMAGE_ _NAME_[:_VERSION_] [*--share* _WHO_] [*--raw*]
	Copies a ready image to every server. Only root and the user who runs the
	servers may. A squashfs image must unpack without error. An EROFS image must
	have its full length, and only root can mount it. Neither format has checksums
	of all its data, so compare the digest with *b2sum -l 256* of the original if in
	doubt. With *--raw*, any file is served as a disk, unchecked, for *rofs url*
	alone. It is padded to a multiple of 512 bytes.

*rofs list* [*--all*]
	Shows the versions that you may read, oldest first. *--all* adds those of yours
	that some server has yet to get.

*rofs share* _NAME_[:_VERSION_] _GROUP_|*everyone*|*nobody*
	Says who beside its owner may read a version. They can read every byte,
	whatever the files' modes, so it warns of files that were private.

*rofs verify* _NAME_[:_VERSION_]
	Has every server check its copy against the digest, and fails unless all are
	good. A server stops serving a damaged copy, and fetches another.

*rofs remove* _NAME_:_VERSION_
	Removes a version of yours, unless something is logged in to it.

*rofs mount* _NAME_[:_VERSION_] [*--at* _DIR_]
	Mounts it on _NAME_ under *mount* in [rofs], or on _DIR_, and prints that path
	once the files can be read. If you or root have that version mounted there,
	it counts one more use instead. It fails if that is another version, or if
	root's mount does not admit you.
	Without *--at*, it refuses a directory that another user has put there.

*rofs umount* _NAME_[:_VERSION_]|_DIR_ [*--at* _DIR_] [*--force*]
	Undoes one of your own mounts. The last of all unmounts, with or without a
	server, but not while a program uses the files. *--force* unmounts regardless,
	and such a program then gets errors. A _DIR_ must have a slash in it.

*rofs umount* *--all*
	Does that, by force, to all your mounts; for root, to everyone's.

*rofs status*
	Shows this node's mounts, with their counts and servers. It fails if the
	process behind one has died.

*rofs trace* _NAME_[:_VERSION_] *-o* _TRACE_ [*--at* _DIR_] *--* _COMMAND_...
	Mounts the image, runs the command, and writes to _TRACE_ which of the
	image's files were opened meanwhile, by any process. It writes nothing if the
	command fails. *--output* is the same as *-o*.

*rofs url* _NAME_[:_VERSION_]
	Prints an iscsi:// URL for this node's server. Unless the image is for everyone, the
	URL holds a CHAP secret: keep it private. No *rofs share* ends the owner's secret.

# OPTIONS

*-c*, *--config* _FILE_
	The config: see *spillway.conf*(5). The default is *$SPILLWAY_CONF*, else
	_/etc/spillway.conf_.

*--json*
	Prints JSON; for every command but *umount* and *trace*. A version has _name_,
	_version_, _state_, _type_, _size_, _prefetch_bytes_, _owner_, _uid_,
	_shared_with_, _created_, _digest_, _id_ and _target_. A mount has _image_,
	_path_, _user_, and either _error_, or _count_, _pid_, _type_, _initiator_,
	_server_, _requests_ and _read_bytes_. *list* and *status* have these in the lists
	_images_ and _mounts_. *verify* gives _image_, _digest_, and _servers_ with _name_
	and _good_. *url* gives _url_, _portal_, _target_, _lun_, _chap_user_ and
	_chap_secret_.

*--help*, *--version*
	Print the options, or the version.

# FILES

_RUN_DIR/rofs/UID/_
	A note and a socket for each of that user's mounts. A user who can't write
	there has them in _/tmp/spillway-rofs-UID-\*/_.

_LOG_DIR/mount-rofs-NODE.log_
	Changes of server. They go to syslog if the user can't write it.

# EXIT STATUS

0 on success, 1 on any failure, 2 on bad usage.

# EXAMPLES

```
rofs build /lwfs/me/env torch --share physics
rofs trace torch -o start -- /rofs/torch/bin/python -c 'import torch'
rofs build /lwfs/me/env torch --share physics --order-by start
"$(rofs mount torch)/bin/python" train.py
rofs umount torch
```

# SEE ALSO

*rofsd*(8), *spillway*(1), *spillway.conf*(5)

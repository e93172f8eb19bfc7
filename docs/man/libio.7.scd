libio(7)

# NAME

libio - send a program's I/O on Spillway mounts straight to the servers

# SYNOPSIS

*spillway run* _COMMAND_...

*LD_PRELOAD=libio.so* _COMMAND_...

*cc* _app.c_ *$(pkg-config --libs libio)*

# DESCRIPTION

LIBIO takes over a program's calls on files of an LWFS or HADAFS mount, and makes them
without the kernel or the mount process. It needs no config and no change to the program.
Within the LIMITS below, results are those that the mount would give, and other
files are left alone.

These go around the kernel:

- *read*, *write*, and their *p* and *v* forms;
- C stdio, C++ streams, Fortran units and MPI-IO, which are built on them;
- POSIX aio, whose requests are done before the call that submits them returns;
- *sendfile*, and *copy_file_range* to or from another file system; within a mount,
  the server does the copying;
- *stat*, *lstat*, *statx*, *unlink*, *mkdir*, and their *at* forms.

Everything else goes through the mount, as does all I/O of a static program, and
that of *io_uring*.

LIBIO starts no thread. It opens sockets only once the program touches a mount, on
numbers from 768 up, and the program may close them. It reads ahead on up to 32 files
of a mount at a time, and gathers small writes on up to 8. That bounds its memory;
further files wait for the server at each call.

# WITH NOTHING MOUNTED

If the config has *fuse = no*, or after *spillway up --no-mount*, LIBIO makes every
call on the config's mount paths itself. Static programs, writable shared mappings, and
binaries or libraries that are stored there can't work then. _unmounted.md_ in the manual
has the whole list, and what else differs.

# ENVIRONMENT

*SPILLWAY_CONF*
	The config, in place of _/etc/spillway.conf_. LIBIO reads it as the program
	starts, to learn whether the node mounts nothing. It ignores a bad one, which
	*spillway run -c* would report.

*LIBIO_REPORT*
	A file, to which each process appends one line of JSON when it exits. One that
	is killed writes none, and *exec* starts the counts again.

*SPILLWAY_JOB*, else *SLURM_JOB_ID*
	The job that the servers count this process to.

*HADAFS_TRANSPORT*
	_tcp_ keeps the process from using the SSD of a HADAFS server on its own node
	directly; see *pass_descriptors* in *spillway.conf*(5).

# THE REPORT

```
{"pid": 4711, "program": "dd", "read_bytes": 0, "write_bytes": 7000,
 "metadata_ops": 0, "fallbacks": {"kernel_has_file": 2}}
```

*read_bytes*, *write_bytes* and *metadata_ops* went around the kernel. *fallbacks*
counts the calls that did not, by reason:

*kernel_has_file*
	The file is mapped, or a process of this node without LIBIO has it open. Writes
	also fall back under a limit on file size (*ulimit -f*).

*shared_offset*
	Several processes read or write through one descriptor's offset.

*contended*
	Another process or thread needed the file just then.

*signal_handler*
	A handler interrupted LIBIO, and did I/O itself.

*server_unreachable*
	The process can't connect. The mount then does the waiting.

*server_error*
	The server refused a request. The mount tries it again, and gives the error.

*identity*
	The thread has other rights than its process connected with, or is in another
	user namespace than the mount.

*path*
	The kernel has the name cached, must follow it, or has the directory open; the
	caller can't write there; or something is mounted inside the mount.

*unsupported*
	A rare form of a call, such as *pwritev2* with flags.

A program can read the same counters with *int64_t libio_counter(const char \*name)*,
from _libio.h_. It returns -1 for an unknown name.

# LIMITS

- inotify, audit and security modules do not see the calls that go around the kernel.
- A call moves the offset before it moves the data. If its process is killed in
  between and another writes on through the same descriptor, NULs lie in the gap.
- A process without LIBIO that shares a descriptor with one that has it is not seen to
  set *O_APPEND*. It should call *fstat* before *sendfile*, *splice* or *mmap*, which
  trust the size that the kernel last saw.
- A thread that leaves a call by *siglongjmp* stays on FUSE, as does that file. Its
  process then keeps its connections across *setuid*.
- A wild pointer can give SIGSEGV where the kernel would give EFAULT.
- Small reads at random each wait for the server, even if they repeat. A program that
  keeps reading the same small file may be faster by FUSE, which caches it.
- A limit on file size applies to the files opened after it was set.
- Root's *stat*, *unlink* and *mkdir* keep root's rights when it drops capabilities.

# SEE ALSO

*spillway*(1), *hadafs*(3), *hadafs-plugins*(7), *mount.hadafs*(8), *mount.lwfs*(8)

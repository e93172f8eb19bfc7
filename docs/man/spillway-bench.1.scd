spillway-bench(1)

# NAME

spillway-bench - measure a file system from many processes at once

# SYNOPSIS

\[*mpirun* -np _N_] *spillway-bench data* [_OPTION_]...

\[*mpirun* -np _N_] *spillway-bench meta* [_OPTION_]...

# DESCRIPTION

*spillway-bench* is an MPI program that times reads and writes as IOR does, and
creates, stats and removes as mdtest does. It works on any directory. On an
LWFS mount it measures FUSE, and under *spillway run* it measures LIBIO.

A phase is timed from the first process's start to the last one's end. Its
figures are the sum over all processes. Sizes and counts take _4096_, _4k_,
_1M_ or _2GiB_; the units are powers of 1,024.

*--json*
	Print one JSON object when the run has succeeded. See *OUTPUT*.

*-h*, *--help*
	Show the commands, or after a command, its options.

*--version*
	Show the version.

# DATA

A file is a row of segments. In a shared file, each segment holds one block for
every process; with *-F* it holds only that process's block. A block is moved in
transfers.

Open and close are inside the clock. As in IOR, a file is removed before it is
written, is opened *O_RDWR* to be written and *O_RDONLY* to be read, and each
POSIX transfer is an *lseek*(2) and a *write*(2) or *read*(2).

*-a* _API_
	*POSIX* (the default), *MPIIO* or *LIMIT*.

	*LIMIT* is the speed that a forwarding file system can hope for: each
	file goes through a loopback TCP socket, with no protocol, to a thread
	that calls *splice*(2) and *sendfile*(2). It needs *-F*, and cannot take
	*-z*. Give it a local _PATH_, and give mpirun *--bind-to none*.

*-o* _PATH_
	The file. With *-F*, the rank is added: _PATH_.00000003. The default is
	_testFile_.

*-t* _SIZE_
	Bytes in each transfer: a multiple of 8, up to 1g. The default is 256k.

*-b* _SIZE_
	Bytes in each block: a multiple of *-t*. The default is 1m.

*-s* _N_
	The number of segments. The default is 1.

*-F*
	Use a file for each process, instead of one shared file.

*-c*
	Use collective transfers. Only for *MPIIO*.

*-z*
	Make each process's transfers in a random order.

*-w*
	Write. With none of *-w*, *-r*, *-W* and *-R*, the default is *-w -r*.

*-r*
	Read.

*-C*
	Have each process read what a process on the next node wrote, so that
	no client has it cached. On one node, it reads what the next rank wrote.

*-e*
	Call *fsync*(2) after writing, inside the clock.

*-W*
	After writing, read the data back and compare every byte.

*-R*
	After reading, read the data again and compare every byte.

*-G* _N_
	Write pattern _N_, and expect it when reading. _N_ is 1 or more.

*-i* _N_
	Repeat everything _N_ times.

*-k*
	Keep the files. Otherwise they are removed at the end of a run that
	succeeds, even one that only read them.

## Verification

Every 4 KiB of a file starts with a stamp that depends on the pattern, the file
and the offset. Every read checks the stamps, which finds data that is lost,
misplaced or stale, and touches only 8 bytes in 4,096. *-W* and *-R* check the
rest too, outside the clock, so they add no time to a figure. *-W* does leave
the data in the client's cache for the read that follows.

Without *-G*, each write uses a new pattern, and a run that only reads takes the
pattern from the first 8 bytes of the first file. Give both runs the same *-G*
to notice a file that is stale as a whole, and to leave every cache untouched
before the clock starts.

# META

Each process works on its own empty files, in _DIR_/spillway-bench. That
directory is made before the files are created and removed after they are,
outside the clock. The phases may be separate runs, on different nodes.

*-a* _API_
	*POSIX* (the default).

*-d* _DIR_
	An existing directory to work under. The default is the current one.

*-n* _N_
	Files for each process. The default is 1000.

*-u*
	Use a directory for each process: _DIR_/spillway-bench._RANK_.

*-C*
	Create the files. With none of *-C*, *-T* and *-r*, all three are done.

*-T*
	Stat the files.

*-r*
	Remove the files.

*-i* _N_
	Repeat everything _N_ times.

# OUTPUT

The JSON object has *settings*, which describes the run, and *results*, a list
with an entry for each phase of each repetition:

*phase*
	_write_, _read_, _create_, _stat_ or _remove_.

*operations*, *bytes*, *seconds*
	What all processes did together, and how long it took.

*operations_per_second*, *mib_per_second*
	The same as rates.

# EXIT STATUS

0 on success; 1 if a call failed or data was wrong, in any process; 2 on bad
usage. An error is one line on standard error, from the lowest rank that met
one. The files of a run that fails are kept.

# EXAMPLES

A checkpoint of 256 MiB from each of 8 processes, through LIBIO:

```
mpirun -np 8 spillway run spillway-bench data \\
	-t 1m -b 256m -F -w -r -C -e -o /lwfs/me/test
```

One shared file, written collectively in interleaved pieces and then verified:

```
mpirun -np 8 spillway-bench data -a MPIIO -c \\
	-t 47008 -b 47008 -s 1000 -w -W -o /lwfs/me/test
```

Metadata, in a directory for each process:

```
mpirun -np 8 spillway-bench meta -n 10000 -u -d /lwfs/me
```

# SEE ALSO

*spillway*(1), *mpirun*(1)

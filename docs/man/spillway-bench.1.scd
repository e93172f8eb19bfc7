spillway-bench(1)

# NAME

spillway-bench - measure a file system from many processes at once

# SYNOPSIS

\[*mpirun* -np _N_] *spillway-bench data* [_OPTION_]...

\[*mpirun* -np _N_] *spillway-bench meta* [_OPTION_]...

\[*mpirun* -np _N_] *spillway-bench checkpoint* [_OPTION_]...

\[*mpirun* -np _N_] *spillway-bench load* [*-z*] [*--json*] _DIR_

# DESCRIPTION

*spillway-bench* is an MPI program that times reads and writes as IOR does, and
creates, stats and removes as mdtest does, and a simulation's checkpoint and
restart. It works on any directory. On a mount it measures FUSE, and under
*spillway run* it measures LIBIO.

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
	*POSIX* (the default), *MPIIO*, *HADAFS*, *HDF5*, *NETCDF* or *LIMIT*.

	*HADAFS* uses *hadafs*(3), and needs no mount. It reads the config from
	*$SPILLWAY_CONF*, else _/etc/spillway.conf_. A relative path starts at
	HADAFS's root.

	*HDF5* makes each segment a dataset, and *NETCDF* a record of a classic
	(CDF-5) file. Both use the serial library, and so need *-F* with more than
	one process. Under *spillway run --plugins* they measure
	*hadafs-plugins*(7).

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

Each process works on its own small files, in _DIR_/spillway-bench. That
directory is made before the files are created and removed after they are,
outside the clock. The phases may be separate runs, on different nodes.

*-a* _API_
	*POSIX* (the default) or *HADAFS*.

*-d* _DIR_
	An existing directory to work under. The default is the current one.

*-n* _N_
	Files for each process. The default is 1000.

*-u*
	Use a directory for each process: _DIR_/spillway-bench._RANK_.

*-w* _SIZE_
	Bytes in each file, up to 1g, written when it is created. Without this,
	the files are empty. IO500's hard case has _3901_.

*-C*
	Create the files. With none of *-C*, *-T*, *-E* and *-r*, all are done;
	*-E* only with *-w*.

*-T*
	Stat the files.

*-E*
	Read the files, and compare every byte. It needs *-w*.

*-r*
	Remove the files.

*-i* _N_
	Repeat everything _N_ times.

# CHECKPOINT

A mock simulation has five double-precision fields on a 3-D grid. Each process
holds one block of the grid, and the 4 layers of ghost cells around it. Every
few steps the processes save their blocks, without the ghost cells, in place of
the last checkpoint. A restart cuts the grid anew, reads each block with its
ghost cells from whichever files hold them, and verifies every cell.

Open, close and copying between the block and a buffer are inside the clock.
The steps, verifying, and removing the last checkpoint are outside it. The bytes
reported are the grid's, 40 for each cell.

*--grid* _XxYxZ_
	Cells along each axis, up to 100,000. The default is 200x160x200, which
	is 244 MiB. A run that only restarts takes the grid from the checkpoint.

*--ranks* _XxYxZ_
	Blocks along each axis. Their product is the number of processes. The
	default cuts Y and Z about equally. Cutting X makes each row of a block
	a transfer of its own in a shared file.

*-a* _API_
	*POSIX* (the default), *MPIIO* or *HADAFS*.

*-o* _PATH_
	The file. With *-F*, the rank is added. The default is _checkpoint_.

*-F*
	Use a file for each process, instead of one shared file. A restart needs
	it if the run that saved had it.

*-n* _N_
	Steps to run. The default is 10.

*-K* _N_
	Save every _N_ steps, and after the last. The default is 5.

*-w*
	Run and save. With neither *-w* nor *-r*, both are done.

*-r*
	Restart. After *-w*, the last of several processes takes no part, so
	that the blocks differ. For any other number of processes, or to avoid
	caches, save with *-w -k* and restart in a run of its own.

*-e*
	Call *fsync*(2) after saving, inside the clock.

*-k*
	Keep the files.

A file is a 4 KiB header and then each field in turn, with X varying fastest, in
the machine's byte order. A shared file holds the whole grid, and so has the
same layout however the grid was cut.

# LOAD

Lists _DIR_ and reads every regular file under it, as a data loader does. Every
process lists the whole tree, and they take turns at its files. The phase _load_
times both. The _checksum_ among the settings covers names and contents, so it is
the same for every true copy of _DIR_, with any number of processes.

*-z*
	Reads the files in random order, not by name.

# OUTPUT

The JSON object has *settings*, which describes the run, and *results*, a list
with an entry for each phase of each repetition:

*phase*
	_write_, _read_, _create_, _stat_, _remove_, _save_, _restart_ or _load_.

*operations*, *bytes*, *seconds*
	What all processes did together, and how long it took.

*operations_per_second*, *mib_per_second*
	The same as rates.

# EXIT STATUS

0 on success; 1 if a call failed or data was wrong, in any process; 2 on bad
usage. An error is one line on standard error, from the lowest rank that met
one. The files of a run that fails are kept.

# EXAMPLES

256 MiB from each of 8 processes, through LIBIO:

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

A checkpoint from 4 processes, and a restart on 6:

```
mpirun -np 4 spillway-bench checkpoint -w -k -F \\
	--grid 200x160x200 --ranks 1x2x2 -o /hadafs/me/state
mpirun -np 6 spillway-bench checkpoint -r -F -o /hadafs/me/state
```

# SEE ALSO

*spillway*(1), *hadafs*(3), *mpirun*(1)

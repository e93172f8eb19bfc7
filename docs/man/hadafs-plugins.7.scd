hadafs-plugins(7)

# NAME

hadafs-plugins - HDF5 and NetCDF files on HADAFS, with or without a mount

# SYNOPSIS

*spillway run --plugins* _PROGRAM_ [_ARGUMENT_...]

```
#include <hadafs_hdf5.h>      /* pkg-config hadafs-hdf5 */

herr_t H5Pset_fapl_hadafs(hid_t fapl);
hid_t H5FD_hadafs_init(void);

#include <hadafs_netcdf.h>    /* pkg-config hadafs-netcdf */

int nc_inq_hadafs(int ncid, int *is_served);
```

# DESCRIPTION

The plugins take a path that leads into *mount* in *[hadafs]*: absolutely, from
the working directory, or by a symbolic link. Any other path works as it does
without them, even while HADAFS is down. They read *$SPILLWAY_CONF*, else
_/etc/spillway.conf_. If that can't be used, they say so once on standard error
and take no path.

# THE HDF5 DRIVER

It is a virtual file driver on *hadafs*(3), so it needs neither a mount nor
LIBIO. Its files are ordinary HDF5 files. A program gets it in one of three ways.

*H5Pset_fapl_hadafs*()
	Sets it in a file access property list. *H5FD_HADAFS* is its identifier.

*HDF5_DRIVER=hadafs*
	Makes it the default of HDF5 1.14 or later. *HDF5_PLUGIN_PATH* must have
	_lib/hdf5/plugin_ under the prefix.

_libhadafs_hdf5_shim.so_
	Is preloaded by *spillway run --plugins*, for any HDF5. Where a program
	opens a file on HADAFS with HDF5's default driver, sec2, it uses this one
	instead. The file's property list still names sec2. Other drivers,
	asynchronous opens, external storage and links from a file outside HADAFS
	go through LIBIO or the mount.

## Writing and flushing

Transfers under 32 KiB are gathered, in up to 4 MiB for each open file. While a
process has a file open for writing, nothing else may write to it.

After *H5Fflush*() or the close, the servers have everything and any later open
sees it. As with HDF5's default, that does not wait for the disks. Set
*HADAFS_HDF5_SYNC=yes* to make both wait, or call *fsync*(2) on the descriptor
from *H5Fget_vfd_handle*(). That descriptor is read-only, and needs a mount or
LIBIO.

With single-writer multiple-reader access, nothing is gathered or read ahead.
Writes land in order, and readers may be on any node.

## Locks

HDF5's locks hold across nodes, and against programs that use a mount. A second
writer is refused before it has truncated anything, even while the first is in
SWMR mode. A process that is killed keeps its lock for the config's *lease*.

## Errors

They are on HDF5's error stack, with their _errno_. A write may fail after its
call has returned, so check *H5Fclose*(), which flushes a file that open objects
keep it from closing. Once one has failed, every later read, write, flush and
close of that file fails too. For a file that is left open at
exit, the failure is printed on standard error.

HDF5 1.10 crashes at exit after a close or *H5Fflush*() has failed. The shim
prevents that, and so does the driver in a program that links it before HDF5, as
pkg-config does. Neither prevents its crash when a write fails in *H5Ocopy*(),
which *h5repack* and *h5copy* use; that happens on a full local disk too.

# THE NETCDF PLUGIN

_libhadafs_netcdf.so_ takes part in *nc_create*(), *nc_open*() and *nc_close*(),
for classic, 64-bit offset, CDF-5 and NetCDF-4 files. It is preloaded or linked,
together with the shim and LIBIO. *nc_inq_hadafs*() tells whether it opened a
file: it leaves out those that are diskless, in memory or mapped.

NetCDF-4 files go through the HDF5 driver. The others go through LIBIO, with a
buffer of 64 KiB unless the program chose one. NetCDF does not lock those, so
nothing stops a second writer.

NetCDF itself ignores a failure of a classic file's last write, and of its
*close*(2). With the plugin, *nc_close*() returns that _errno_, and the file is
closed. That holds for a diskless file too, which is written at its close.

# VERSIONS

A build serves one HDF5 library, and one series of NetCDF such as 4.9. With any
other, *H5Pset_fapl_hadafs*() fails, and so does HDF5's start under
*HDF5_DRIVER*, which HDF5's own tools may not survive. What is preloaded says why
on standard error, once, and leaves the files to LIBIO. It never sees the calls of
a program that links HDF5 or NetCDF statically.

Parallel HDF5 and PnetCDF use MPI-IO, and so need only *spillway run*.

# SEE ALSO

*spillway*(1), *hadafs*(3), *libio*(7), *spillway.conf*(5)

/*
 * An HDF5 virtual file driver for HADAFS, which needs neither a mount nor LIBIO. Its files are
 * ordinary HDF5 files, and it opens a path outside HADAFS as HDF5 does. See hadafs-plugins(7).
 */
#ifndef HADAFS_HDF5_H
#define HADAFS_HDF5_H

#include <hdf5.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* The driver's identifier, as H5Pget_driver() gives it. */
#define H5FD_HADAFS (H5FD_hadafs_init())

hid_t H5FD_hadafs_init(void);

/* Makes a file access property list use the driver. A failure is negative, and on the stack. */
herr_t H5Pset_fapl_hadafs(hid_t fapl);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif

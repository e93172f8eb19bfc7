/* The callbacks through which HDF5 reaches a file. */
#pragma once

#include <hdf5.h>

#define DRIVER_NAME "hadafs"

/* Whether this HDF5 knows drivers by name, and can load them. */
#define HDF5_LOADS_DRIVERS H5_VERSION_GE(1, 14, 0)

#if HDF5_LOADS_DRIVERS
#include <H5FDdevelop.h>
#endif

extern const H5FD_class_t driver_class;

/* The identifier of `driver_class`, which is registered if need be. */
hid_t driver_id(void);

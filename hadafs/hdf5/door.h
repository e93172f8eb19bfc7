/*
 * The way into the driver for the shim and for HDF5's plugin loader. Neither links HDF5: each
 * first checks that the program's HDF5 is the driver's, and only then loads it.
 */
#pragma once

#include "hadafs/hdf5/errors.h"

struct door {
	const char *version; /* of Spillway; what follows changes with it */
	const void *driver_class;

	/* Puts the driver in the place of HDF5's default, if `fapl` has that. */
	void (*take_over)(hid_t fapl);

	/* The same on a copy. Gives that, or `fapl` if it has another driver. */
	hid_t (*stand_in)(hid_t fapl);

	/* Closes such a copy, and leaves the error stack as it is. */
	void (*release)(hid_t copy);

	/* Puts the default back into `fapl`, for a program that never asked for the driver. */
	void (*conceal)(hid_t fapl);

	htri_t (*is_hdf5)(const char *name);
	int (*close_safely)(closer *close, hid_t id);
	int (*flush_safely)(flusher *flush, hid_t id, H5F_scope_t scope);
};

extern const struct door hadafs_hdf5_door;

/* Finds one of the program's HDF5 functions by name, for the code at `caller`. */
typedef void *symbol_finder(const char *name, const void *caller);

/* Loads the driver for the HDF5 that `caller` uses. Else it says why, once, and gives NULL. */
const struct door *door_open(symbol_finder *find, const void *caller);

/* The same if that has been done, else NULL. */
const struct door *door_if_open(symbol_finder *find, const void *caller);

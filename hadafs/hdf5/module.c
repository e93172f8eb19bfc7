/* What HDF5 finds on its plugin path when HDF5_DRIVER is "hadafs". */
#include "hadafs/hdf5/door.h"
#include "hadafs/plugin/host.h"

#define PLUGIN_TYPE_DRIVER 2 /* H5PL_TYPE_VFD, which HDF5 1.10's headers lack */

int H5PLget_plugin_type(void);
const void *H5PLget_plugin_info(void);

/*
 * The answer when there is no driver to give. NULL would end HDF5's search for other plugins too,
 * and HDF5 1.10 asks every plugin as if it were a filter. So this starts as the classes of both
 * filters and drivers do, and matches none.
 */
static const struct {
	int version, number;
	const char *name;
} nothing = {1, -1, ""};

static void *find_in_hdf5(const char *name, const void *caller)
{
	return symbol_near(caller, name);
}

EXPORTED int H5PLget_plugin_type(void)
{
	return PLUGIN_TYPE_DRIVER;
}

EXPORTED const void *H5PLget_plugin_info(void)
{
	bool loads_drivers = symbol_near(CALLER, "H5Pset_driver_by_name");
	const struct door *door = loads_drivers ? door_open(find_in_hdf5, CALLER) : NULL;

	return door ? door->driver_class : &nothing;
}

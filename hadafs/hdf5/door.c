#include "hadafs/hdf5/door.h"

#include <dlfcn.h>
#include <libgen.h>
#include <stdatomic.h>
#include <string.h>

#include "core/setup/path.h"
#include "hadafs/plugin/host.h"

#define DRIVER_LIBRARY "libhadafs_hdf5.so.1"
#define WAY_OUT "build Spillway against the program's HDF5"

static const struct door *_Atomic opened;

/* Libraries, each known by its H5open(). A process may have several. */
static const void *_Atomic accepted, *_Atomic refused;

const struct door *door_if_open(symbol_finder *find, const void *caller)
{
	return accepted && find("H5open", caller) == accepted ? opened : NULL;
}

static int check_version(__typeof__(H5get_libversion) *get_version, struct problem *problem)
{
	unsigned major = 0, minor = 0, release = 0;

	if (get_version)
		get_version(&major, &minor, &release);
	if (major == H5_VERS_MAJOR && minor == H5_VERS_MINOR)
		return 0;
	return problem_set(problem, -1,
			   "it was built for HDF5 %d.%d, and the program has %u.%u.%u; " WAY_OUT,
			   H5_VERS_MAJOR, H5_VERS_MINOR, major, minor, release);
}

/* It lies beside the shim, and two directories above HDF5's plugins. */
static void *load_driver(struct problem *problem)
{
	AUTO_FREE char *self = realpath(library_of(&opened), NULL);
	const char *here = self ? dirname(self) : "/";
	struct path path = path_format("%s/" DRIVER_LIBRARY, here);

	if (access(path.text, F_OK))
		path = path_format("%s/../../" DRIVER_LIBRARY, here);

	void *driver = dlopen(path.text, RTLD_NOW | RTLD_LOCAL);

	if (!driver)
		problem_set(problem, -1, "%s", dlerror());
	return driver;
}

static const struct door *try_door(const void *host, struct problem *problem)
{
	void *driver = load_driver(problem);

	if (!driver)
		return NULL;

	const struct door *door = dlsym(driver, "hadafs_hdf5_door");
	const void *own = dlsym(driver, "H5open");

	if (!door || strcmp(door->version, SPILLWAY_VERSION) != 0)
		problem_set(problem, -1, DRIVER_LIBRARY " is from another release; install again");
	else if (own != host)
		problem_set(problem, -1, "it was built for %s, and the program has %s; " WAY_OUT,
			    library_of(own), library_of(host));
	else
		return door;
	return NULL;
}

const struct door *door_open(symbol_finder *find, const void *caller)
{
	const void *host = find("H5open", caller);
	const struct door *door = NULL;
	struct problem problem;

	if (!host || host == refused)
		return NULL;
	if (host == accepted)
		return opened;
	if (check_version(find("H5get_libversion", caller), &problem) == 0)
		door = try_door(host, &problem);
	if (door) {
		opened = door;
		accepted = host;
	} else {
		refused = host;
		dprintf(STDERR_FILENO, "hadafs: the HDF5 driver is off: %s\n", problem.text);
	}
	return door;
}

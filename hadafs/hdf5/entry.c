/* What libhadafs_hdf5 exports: the calls of its header, and the door. */
#include <hadafs_hdf5.h>

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>

#include "hadafs/hdf5/door.h"
#include "hadafs/hdf5/driver.h"
#include "hadafs/hdf5/store.h"
#include "hadafs/plugin/host.h"

/* A superblock starts with this, at byte 0, 512, 1024, 2048 and so on. */
#define SIGNATURE "\211HDF\r\n\032\n"
#define SMALLEST_USER_BLOCK 512

static atomic_bool was_asked_for;
static atomic_bool has_stood_in;

hid_t H5FD_hadafs_init(void)
{
	unsigned major, minor, release;

	if (H5get_libversion(&major, &minor, &release) < 0)
		return H5I_INVALID_HID;
	if (major != H5_VERS_MAJOR || minor != H5_VERS_MINOR) {
		H5Epush2(H5E_DEFAULT, __FILE__, __func__, __LINE__, H5E_ERR_CLS, H5E_VFL,
			 H5E_CANTINIT,
			 "the HADAFS driver was built for HDF5 %d.%d, and the program has %u.%u.%u",
			 H5_VERS_MAJOR, H5_VERS_MINOR, major, minor, release);
		return error_end_call();
	}
	was_asked_for = true;
	return driver_id();
}

herr_t H5Pset_fapl_hadafs(hid_t fapl)
{
	hid_t driver = H5FD_hadafs_init();

	return driver < 0 ? -1 : H5Pset_driver(fapl, driver, NULL);
}

/* HDF5 itself will complain of what is no access list. */
static bool has_default_driver(hid_t fapl)
{
	return H5Iget_type(fapl) == H5I_GENPROP_LST && H5Pisa_class(fapl, H5P_FILE_ACCESS) > 0 &&
	       H5Pget_driver(fapl) == H5FD_SEC2;
}

static void take_over(hid_t fapl)
{
	has_stood_in = true;
	if (has_default_driver(fapl))
		H5Pset_driver(fapl, driver_id(), NULL);
}

static hid_t stand_in(hid_t fapl)
{
	hid_t given = fapl == H5P_DEFAULT ? H5P_FILE_ACCESS_DEFAULT : fapl;
	hid_t copy = has_default_driver(given) ? H5Pcopy(given) : H5I_INVALID_HID;

	if (copy < 0)
		return fapl;
	take_over(copy);
	return copy;
}

static void release(hid_t copy)
{
	hid_t stack = H5Eget_current_stack();

	H5Pclose(copy);
	H5Eset_current_stack(stack);
}

static void conceal(hid_t fapl)
{
	if (has_stood_in && !was_asked_for && H5Pget_driver(fapl) == driver_id())
		H5Pset_fapl_sec2(fapl);
}

static htri_t has_signature(struct store *store)
{
	uint64_t size = store->status.st_size;

	for (uint64_t at = 0; at < size; at = at ? 2 * at : SMALLEST_USER_BLOCK) {
		char found[sizeof(SIGNATURE)] = "";
		ssize_t got = store_read(store, found, strlen(SIGNATURE), at);

		if (got < 0)
			return error_report(H5E_READERROR, "read", store->path, (int)got, NULL);
		if (strcmp(found, SIGNATURE) == 0)
			return true;
	}
	return false;
}

/* H5Fis_hdf5() takes no property list, so the driver has to do its work. */
static htri_t is_hdf5(const char *name)
{
	struct problem problem;
	struct store store;
	int error = store_open(&store, name, O_RDONLY, &problem);
	htri_t found = -1;

	H5Eclear2(H5E_DEFAULT);
	if (error) {
		error_report(H5E_CANTOPENFILE, "open file", name, error, problem.text);
	} else {
		found = has_signature(&store);
		store_close(&store);
	}
	return found < 0 ? error_end_call() : found;
}

EXPORTED const struct door hadafs_hdf5_door = {
	.version = SPILLWAY_VERSION,
	.driver_class = &driver_class,
	.take_over = take_over,
	.stand_in = stand_in,
	.release = release,
	.conceal = conceal,
	.is_hdf5 = is_hdf5,
	.close_safely = close_safely,
	.flush_safely = flush_safely,
};

#include "hadafs/hdf5/driver.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/file.h>

#include "core/setup/setting.h"
#include "hadafs/hdf5/cache.h"
#include "hadafs/hdf5/errors.h"

#define DRIVER_VALUE 428 /* HDF5 leaves 256 to 511 to drivers that it has not been told of */
#define LAST_ADDRESS ((haddr_t)INT64_MAX)

#define FEATURES                                                                                   \
	(H5FD_FEAT_AGGREGATE_METADATA | H5FD_FEAT_ACCUMULATE_METADATA | H5FD_FEAT_DATA_SIEVE |     \
	 H5FD_FEAT_AGGREGATE_SMALLDATA | H5FD_FEAT_SUPPORTS_SWMR_IO |                              \
	 H5FD_FEAT_DEFAULT_VFD_COMPATIBLE)

struct file {
	H5FD_t public; /* HDF5's own part, which must come first */
	struct store store;
	struct cache cache;
	haddr_t allocated; /* the end of HDF5's address space */
	bool is_writable;
	bool is_used;	 /* HDF5 has reached its content */
	bool is_durable; /* a flush waits for the disks */

	/* HDF5 locks only after it has opened, so O_TRUNC would ruin another writer's file. */
	bool must_be_emptied;
};

static _Atomic hid_t registered = H5I_INVALID_HID;

static struct file *file_of(const H5FD_t *public)
{
	return (struct file *)public;
}

static int posix_flags(unsigned flags)
{
	return (flags & H5F_ACC_RDWR ? O_RDWR : O_RDONLY) | (flags & H5F_ACC_CREAT ? O_CREAT : 0) |
	       (flags & H5F_ACC_EXCL ? O_EXCL : 0) | (flags & H5F_ACC_SWMR_READ ? O_DIRECT : 0);
}

static int read_durability(bool *is_durable, struct problem *problem)
{
	struct setting_input input = {.text = getenv("HADAFS_HDF5_SYNC")};
	struct problem cause;

	if (!input.text || !input.text[0] || !setting_switch(NULL, &input, is_durable, &cause))
		return 0;
	return problem_set(problem, -EINVAL, "HADAFS_HDF5_SYNC: %s", cause.text);
}

static H5FD_t *open_file(const char *name, unsigned flags, hid_t fapl UNUSED,
			 haddr_t last_address UNUSED)
{
	struct file *file = calloc(1, sizeof(*file));
	struct problem problem = {"out of memory"};
	int error = file ? read_durability(&file->is_durable, &problem) : -ENOMEM;

	error = error ?: store_open(&file->store, name, posix_flags(flags), &problem);
	if (error) {
		free(file);
		error_report(H5E_CANTOPENFILE, "open file", name, error, problem.text);
		return NULL;
	}

	uint64_t size = file->store.status.st_size;

	file->is_writable = flags & H5F_ACC_RDWR;
	file->must_be_emptied = flags & H5F_ACC_TRUNC;
	cache_init(&file->cache, &file->store, file->must_be_emptied ? 0 : size);
	if (!file->store.remote)
		cache_bypass(&file->cache);
	errors_prepare_for_exit();
	return &file->public;
}

/* Comes before each use of the content. */
static struct cache *content_of(struct file *file)
{
	/* H5Fstart_swmr_write() tells a driver nothing, but like any SWMR it clears this flag. */
	if (!(file->public.feature_flags & H5FD_FEAT_ACCUMULATE_METADATA) ||
	    (file->public.access_flags & (H5F_ACC_SWMR_READ | H5F_ACC_SWMR_WRITE)))
		cache_bypass(&file->cache);
	if (file->must_be_emptied && file->store.status.st_size)
		cache_fail(&file->cache, store_empty(&file->store));
	file->must_be_emptied = false;
	file->is_used = true;
	return &file->cache;
}

static herr_t close_file(H5FD_t *public)
{
	struct file *file = file_of(public);
	int error = file->is_writable ? cache_flush(content_of(file), file->is_durable) : 0;
	AUTO_FREE char *name = strdup(file->store.path);
	int late_error = store_close(&file->store);

	cache_free(&file->cache);
	free(file);
	return error_report_when_safe(H5E_CANTCLOSEFILE, "close file", name ?: "",
				      error ?: late_error);
}

static int order(uint64_t first, uint64_t second)
{
	return (first > second) - (first < second);
}

/* No local file has libhadafs's device number, 0. */
static int compare_files(const H5FD_t *first, const H5FD_t *second)
{
	const struct stat *one = &file_of(first)->store.status;
	const struct stat *other = &file_of(second)->store.status;

	return order(one->st_dev, other->st_dev) ?: order(one->st_ino, other->st_ino);
}

static herr_t list_features(const H5FD_t *public, unsigned long *features)
{
	bool is_local = public && !file_of(public)->store.remote;

	*features = FEATURES | (is_local ? H5FD_FEAT_POSIX_COMPAT_HANDLE : 0);
	return 0;
}

static haddr_t get_allocated(const H5FD_t *public, H5FD_mem_t type UNUSED)
{
	return file_of(public)->allocated;
}

static herr_t set_allocated(H5FD_t *public, H5FD_mem_t type UNUSED, haddr_t end)
{
	file_of(public)->allocated = end;
	return 0;
}

static haddr_t get_size(const H5FD_t *public, H5FD_mem_t type UNUSED)
{
	return file_of(public)->cache.size;
}

/* Programs ask for it in order to call fsync. */
static herr_t get_descriptor(H5FD_t *public, hid_t fapl UNUSED, void **handle)
{
	struct file *file = file_of(public);
	int error = store_descriptor(&file->store);

	if (error)
		return error_report(H5E_CANTGET, "get a descriptor, which needs a mount or LIBIO",
				    file->store.path, error, NULL);
	*handle = &file->store.fd;
	return 0;
}

static int check_range(haddr_t address, size_t size)
{
	return address > LAST_ADDRESS || size > LAST_ADDRESS - address ? -EOVERFLOW : 0;
}

static herr_t read_file(H5FD_t *public, H5FD_mem_t type UNUSED, hid_t dxpl UNUSED, haddr_t address,
			size_t size, void *buffer)
{
	struct file *file = file_of(public);
	struct cache *cache = content_of(file);

	/* Once a write is lost, a read might show what it should have replaced. */
	int error = errors_are_held() ? 0 : cache->failure;

	error = error ?: check_range(address, size) ?: cache_read(cache, buffer, size, address);
	return error ? error_report(H5E_READERROR, "read", file->store.path, error, NULL) : 0;
}

static herr_t write_file(H5FD_t *public, H5FD_mem_t type UNUSED, hid_t dxpl UNUSED, haddr_t address,
			 size_t size, const void *data)
{
	struct file *file = file_of(public);
	int error =
		check_range(address, size) ?: cache_write(content_of(file), data, size, address);

	return error_report_when_safe(H5E_WRITEERROR, "write", file->store.path, error);
}

static herr_t flush_file(H5FD_t *public, hid_t dxpl UNUSED, hbool_t closing)
{
	struct file *file = file_of(public);

	if (closing || !file->is_writable)
		return 0;
	return error_report_when_safe(H5E_CANTFLUSH, "flush", file->store.path,
				      cache_flush(content_of(file), file->is_durable));
}

static herr_t truncate_file(H5FD_t *public, hid_t dxpl UNUSED, hbool_t closing UNUSED)
{
	struct file *file = file_of(public);

	return error_report_when_safe(H5E_WRITEERROR, "set the size", file->store.path,
				      cache_resize(content_of(file), file->allocated));
}

/* Another writer may have come and gone since the open, so the size is asked for again. */
static int take_lock(struct file *file, bool exclusive)
{
	int error = store_lock(&file->store, exclusive ? LOCK_EX : LOCK_SH);

	if (error || file->is_used)
		return error;
	error = store_describe(&file->store);
	if (!error && file->must_be_emptied && file->store.status.st_size)
		error = store_empty(&file->store);
	if (!error && !file->must_be_emptied)
		file->cache.size = file->cache.stored = file->store.status.st_size;
	return error;
}

static herr_t lock_file(H5FD_t *public, hbool_t exclusive)
{
	struct file *file = file_of(public);
	int error = take_lock(file, exclusive);

	file->must_be_emptied = false;
	return error ? error_report(H5E_CANTLOCKFILE, "lock file", file->store.path, error, NULL)
		     : 0;
}

static herr_t unlock_file(H5FD_t *public)
{
	struct file *file = file_of(public);
	int error = 0;

	if (file->is_writable)
		error = cache_flush(content_of(file), false) ?: store_mark_in_use(&file->store);
	error = error ?: store_lock(&file->store, LOCK_UN);
	return error_report_when_safe(H5E_CANTUNLOCKFILE, "unlock file", file->store.path, error);
}

#if HDF5_LOADS_DRIVERS
static herr_t delete_file(const char *name, hid_t fapl UNUSED)
{
	struct problem problem;
	int error = store_remove(name, &problem);

	return error ? error_report(H5E_CANTDELETEFILE, "delete file", name, error, problem.text)
		     : 0;
}
#endif

static herr_t forget_id(void)
{
	registered = H5I_INVALID_HID;
	return 0;
}

const H5FD_class_t driver_class = {
#if HDF5_LOADS_DRIVERS
	.version = H5FD_CLASS_VERSION,
	.value = DRIVER_VALUE,
	.del = delete_file,
#endif
	.name = DRIVER_NAME,
	.maxaddr = LAST_ADDRESS,
	.fc_degree = H5F_CLOSE_WEAK,
	.terminate = forget_id,
	.open = open_file,
	.close = close_file,
	.cmp = compare_files,
	.query = list_features,
	.get_eoa = get_allocated,
	.set_eoa = set_allocated,
	.get_eof = get_size,
	.get_handle = get_descriptor,
	.read = read_file,
	.write = write_file,
	.flush = flush_file,
	.truncate = truncate_file,
	.lock = lock_file,
	.unlock = unlock_file,
	.fl_map = H5FD_FLMAP_DICHOTOMY,
};

/* HDF5 takes files of two registrations to be different files, so one by HDF5_DRIVER is reused. */
static hid_t find_or_register(void)
{
#if HDF5_LOADS_DRIVERS
	if (H5FDis_driver_registered_by_name(DRIVER_NAME) > 0) {
		hid_t fapl = H5Pcreate(H5P_FILE_ACCESS);
		hid_t id = H5Pset_driver_by_name(fapl, DRIVER_NAME, NULL) < 0 ? H5I_INVALID_HID
									      : H5Pget_driver(fapl);

		H5Pclose(fapl);
		return id;
	}
#endif
	return H5FDregister(&driver_class);
}

hid_t driver_id(void)
{
	hid_t id = registered;

	if (id < 0)
		atomic_compare_exchange_strong(&registered, &id, find_or_register());
	return registered;
}

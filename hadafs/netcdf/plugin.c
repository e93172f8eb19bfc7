/*
 * The NetCDF plugin stands in for the calls that open and close a file, and uses only NetCDF's
 * public ones. A NetCDF-4 file reaches the HDF5 driver through the shim. A classic file's bytes go
 * through LIBIO; here it gets a buffer that suits HADAFS, and a close that tells the truth.
 */
#include <hadafs_netcdf.h>

#include <errno.h>
#include <netcdf_meta.h>
#include <stdatomic.h>
#include <string.h>

#include "hadafs/plugin/host.h"
#include "hadafs/plugin/route.h"

#define BUFFER_SIZE (64 * KIB)

#define TEXT_OF(number) #number
#define SERIES_OF(major, minor) TEXT_OF(major) "." TEXT_OF(minor)
#define SERIES SERIES_OF(NC_VERSION_MAJOR, NC_VERSION_MINOR)

/* The high half of an ncid names the file, and the low half a group in it. */
#define FILE_OF(ncid) ((unsigned)(ncid) >> 16)

/* Calls NetCDF's own `function`, or fails if the process has no NetCDF. */
#define PASS_ON(caller, function, ...)                                                             \
	({                                                                                         \
		__auto_type own = HOST(function, caller);                                          \
                                                                                                   \
		own ? own(__VA_ARGS__) : NC_ENOTBUILT;                                             \
	})

enum care {
	LEFT_ALONE,
	WATCHED, /* it is in memory until its close */
	SERVED,
};

static atomic_uchar cares[FILE_OF(-1) + 1];

static bool is_own_version(const void *caller)
{
	static atomic_bool has_refused;
	__auto_type get_version = HOST(nc_inq_libvers, caller);
	const char *version = get_version ? get_version() : "none";

	if (strncmp(version, SERIES ".", strlen(SERIES ".")) == 0)
		return true;
	if (!atomic_exchange(&has_refused, true))
		dprintf(STDERR_FILENO,
			"hadafs: the NetCDF plugin is off: it was built for NetCDF " SERIES
			", and the program has %.*s; build Spillway against the program's NetCDF\n",
			(int)strcspn(version, " "), version);
	return false;
}

static enum care care_for(const char *path, int mode, const void *caller)
{
	struct path inside;

	if ((mode & (NC_INMEMORY | NC_MMAP)) || !route_to_hadafs(path, &inside) ||
	    !is_own_version(caller))
		return LEFT_ALONE;
	return mode & NC_DISKLESS ? WATCHED : SERVED;
}

/* A size that the program chose stands. `spare` is for a program that passed no place for one. */
static size_t *buffer_size(size_t *given, size_t *spare)
{
	size_t *size = given ?: spare;

	if (!given || *given == NC_SIZEHINT_DEFAULT)
		*size = BUFFER_SIZE;
	return size;
}

static int note_opened(int status, const int *ncid, enum care care)
{
	if (status == NC_NOERR && ncid)
		cares[FILE_OF(*ncid)] = care;
	return status;
}

static int create_file(const char *path, int mode, size_t initial_size, size_t *hint, int *ncid,
		       const void *caller)
{
	enum care care = care_for(path, mode, caller);
	size_t spare;

	hint = care == SERVED ? buffer_size(hint, &spare) : hint;
	return note_opened(PASS_ON(caller, nc__create, path, mode, initial_size, hint, ncid), ncid,
			   care);
}

static int open_file(const char *path, int mode, size_t *hint, int *ncid, const void *caller)
{
	enum care care = care_for(path, mode, caller);
	size_t spare;

	hint = care == SERVED ? buffer_size(hint, &spare) : hint;
	return note_opened(PASS_ON(caller, nc__open, path, mode, hint, ncid), ncid, care);
}

EXPORTED int nc_create(const char *path, int mode, int *ncid)
{
	return create_file(path, mode, 0, NULL, ncid, CALLER);
}

EXPORTED int nc__create(const char *path, int mode, size_t initial_size, size_t *hint, int *ncid)
{
	return create_file(path, mode, initial_size, hint, ncid, CALLER);
}

EXPORTED int nc_open(const char *path, int mode, int *ncid)
{
	return open_file(path, mode, NULL, ncid, CALLER);
}

EXPORTED int nc__open(const char *path, int mode, size_t *hint, int *ncid)
{
	return open_file(path, mode, hint, ncid, CALLER);
}

static bool is_classic(int ncid, const void *caller)
{
	int format, mode;

	return PASS_ON(caller, nc_inq_format_extended, ncid, &format, &mode) == NC_NOERR &&
	       format == NC_FORMATX_NC3;
}

static bool means_lost_writes(int error)
{
	return error == ENOSPC || error == EDQUOT || error == EFBIG || error == EIO ||
	       error == ESTALE || error == EINTR || error == ENOTCONN || error == ECONNABORTED;
}

/*
 * NetCDF drops the results of a classic file's last write and of its close(2), which is where a
 * late error arrives. It makes no system call after those, so errno still has the news. NetCDF's
 * own errors of that kind are errno values too.
 */
EXPORTED int nc_close(int ncid)
{
	bool is_watched = cares[FILE_OF(ncid)] != LEFT_ALONE && is_classic(ncid, CALLER);
	__auto_type close_file = HOST(nc_close, CALLER);

	if (!close_file)
		return NC_ENOTBUILT;
	if (!is_watched)
		return close_file(ncid);
	errno = 0;
	return close_file(ncid) ?: means_lost_writes(errno) ? errno : NC_NOERR;
}

int nc_inq_hadafs(int ncid, int *is_served)
{
	int status = PASS_ON(CALLER, nc_inq_format, ncid, &(int){0});

	if (status == NC_NOERR && is_served)
		*is_served = cares[FILE_OF(ncid)] == SERVED;
	return status;
}

/*
 * netcdf_calls PATH...: links the NetCDF plugin. For a classic file and a NetCDF-4 file at each
 * path, it prints whether the plugin served it.
 */
#include <hadafs_netcdf.h>

#include "must.h"

static void write_and_read(const char *path, int mode)
{
	int ncid, variable, is_served, number = 42;
	size_t buffer_size = 4096;

	MUST(nc_create(path, mode, &ncid) == NC_NOERR);
	MUST(nc_def_var(ncid, "number", NC_INT, 0, NULL, &variable) == NC_NOERR);
	MUST(nc_enddef(ncid) == NC_NOERR && nc_put_var_int(ncid, variable, &number) == NC_NOERR);
	MUST(nc_inq_hadafs(ncid, &is_served) == NC_NOERR);
	MUST(nc_close(ncid) == NC_NOERR);
	MUST(nc_inq_hadafs(ncid, &is_served) == NC_EBADID);
	MUST(nc_create(path, mode | NC_NOCLOBBER, &ncid) == NC_EEXIST);

	number = 0;
	MUST(nc__open(path, NC_NOWRITE, &buffer_size, &ncid) == NC_NOERR && buffer_size == 4096);
	MUST(nc_get_var_int(ncid, variable, &number) == NC_NOERR && number == 42);
	MUST(nc_close(ncid) == NC_NOERR);
	printf("%d\n", is_served);
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		write_and_read(argv[i], NC_CLOBBER);
		write_and_read(argv[i], NC_NETCDF4);
	}
	return 0;
}

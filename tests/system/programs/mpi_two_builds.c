/* Writes one file with the HDF5 that it links, and one with NetCDF, which may link another. */
#include <hdf5.h>
#include <netcdf.h>

static int write_netcdf(const char *path)
{
	int file, dimension, variable;

	return nc_create(path, NC_NETCDF4, &file) || nc_def_dim(file, "x", 3, &dimension) ||
	       nc_def_var(file, "v", NC_INT, 1, &dimension, &variable) ||
	       nc_put_var_int(file, variable, (int[]){1, 2, 3}) || nc_close(file);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;

	hid_t file = H5Fcreate(argv[1], H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
	hid_t group = H5Gcreate2(file, "group", H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);

	return write_netcdf(argv[2]) || H5Gclose(group) < 0 || H5Fclose(file) < 0;
}

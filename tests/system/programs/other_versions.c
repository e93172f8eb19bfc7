/* Preloaded, it makes HDF5 and NetCDF claim versions that no plugin was built for. */
int H5get_libversion(unsigned *major, unsigned *minor, unsigned *release);
const char *nc_inq_libvers(void);

int H5get_libversion(unsigned *major, unsigned *minor, unsigned *release)
{
	*major = 9;
	*minor = 8;
	*release = 7;
	return 0;
}

const char *nc_inq_libvers(void)
{
	return "9.8.7 of some day";
}

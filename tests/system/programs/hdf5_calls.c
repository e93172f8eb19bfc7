/* hdf5_calls CASE PATH: a program that links the HDF5 driver, and asks for it. */
#include <hadafs_hdf5.h>
#include <stdlib.h>
#include <string.h>

#include "must.h"

static hid_t fapl;

static void put_number(hid_t file, int number)
{
	hid_t space = H5Screate(H5S_SCALAR);
	hid_t dataset = H5Dcreate2(file, "number", H5T_NATIVE_INT, space, H5P_DEFAULT, H5P_DEFAULT,
				   H5P_DEFAULT);

	MUST(H5Dwrite(dataset, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, H5P_DEFAULT, &number) >= 0);
	MUST(H5Dclose(dataset) >= 0 && H5Sclose(space) >= 0);
}

static void write_and_reopen(const char *path)
{
	hid_t file = H5Fcreate(path, H5F_ACC_EXCL, H5P_DEFAULT, fapl);

	put_number(file, 42);
	MUST(H5Pget_driver(H5Fget_access_plist(file)) == H5FD_HADAFS);
	MUST(H5Fclose(file) >= 0);

	/* The driver outlives a restart of the library. */
	MUST(H5close() >= 0);
	fapl = H5Pcreate(H5P_FILE_ACCESS);
	MUST(H5Pset_fapl_hadafs(fapl) >= 0);
	MUST(H5Fclose(H5Fopen(path, H5F_ACC_RDWR, fapl)) >= 0);
}

/* Nothing reaches the server between the open and the close. */
static hid_t write_and_wait(const char *path)
{
	hid_t file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, fapl);

	put_number(file, 42);
	dprintf(STDOUT_FILENO, "waiting\n");
	MUST(getchar() == EOF);
	return file;
}

static int close_early(hid_t file)
{
	MUST(H5Dopen2(file, "number", H5P_DEFAULT) >= 0);
	return H5Fclose(file) < 0 ? 3 : 0;
}

static hid_t left_open;

static void close_at_exit(void)
{
	_exit(H5Fclose(left_open) < 0 ? 3 : 0);
}

int main(int argc, char **argv)
{
	MUST(argc == 3);
	fapl = H5Pcreate(H5P_FILE_ACCESS);
	if (H5Pset_fapl_hadafs(fapl) < 0)
		return 2;
	if (strcmp(argv[1], "close_at_exit") == 0)
		atexit(close_at_exit);
	if (strcmp(argv[1], "write") == 0)
		write_and_reopen(argv[2]);
	else if (strcmp(argv[1], "close") == 0)
		return H5Fclose(write_and_wait(argv[2])) < 0 ? 3 : 0;
	else if (strcmp(argv[1], "close_early") == 0)
		return close_early(write_and_wait(argv[2]));
	else
		left_open = write_and_wait(argv[2]);
	return 0;
}

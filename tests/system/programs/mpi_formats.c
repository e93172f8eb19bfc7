/*
 * Writes field.h5 by parallel HDF5 and field.nc by PnetCDF, in the working directory. Each rank has
 * a band of columns, so every row is shared by all. Then each checks its neighbours' bands.
 */
#include <hdf5.h>
#include <mpi.h>
#include <pnetcdf.h>

#include "must.h"

#define OK(call) MUST((call) >= 0)
#define NC_OK(call) MUST((call) == NC_NOERR)

enum {
	ROWS = 128,
	BAND = 500
};

static double band[ROWS][BAND];
static int rank, ranks;

static double value_at(int row, int owner, int column)
{
	return 1 + row * 100000.0 + owner * BAND + column;
}

static void fill(int owner)
{
	for (int row = 0; row < ROWS; row++)
		for (int column = 0; column < BAND; column++)
			band[row][column] = value_at(row, owner, column);
}

static void check_and_clear(int owner)
{
	for (int row = 0; row < ROWS; row++)
		for (int column = 0; column < BAND; column++) {
			MUST(band[row][column] == value_at(row, owner, column));
			band[row][column] = 0;
		}
}

static void move_band(hid_t dataset, int owner, H5FD_mpio_xfer_t style, bool writing)
{
	hsize_t start[] = {0, (hsize_t)owner * BAND}, count[] = {ROWS, BAND};
	hid_t in_file = H5Dget_space(dataset), in_memory = H5Screate_simple(2, count, NULL);
	hid_t transfer = H5Pcreate(H5P_DATASET_XFER);

	OK(H5Pset_dxpl_mpio(transfer, style));
	OK(H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start, NULL, count, NULL));
	OK(writing ? H5Dwrite(dataset, H5T_NATIVE_DOUBLE, in_memory, in_file, transfer, band)
		   : H5Dread(dataset, H5T_NATIVE_DOUBLE, in_memory, in_file, transfer, band));
	OK(H5Dclose(dataset));
}

static void use_hdf5(void)
{
	static const struct {
		const char *name;
		H5FD_mpio_xfer_t style;
		bool is_chunked;
	} sets[] = {
		{"collective", H5FD_MPIO_COLLECTIVE, false},
		{"independent", H5FD_MPIO_INDEPENDENT, false},
		{"chunked", H5FD_MPIO_COLLECTIVE, true},
	};
	hid_t fapl = H5Pcreate(H5P_FILE_ACCESS), chunked = H5Pcreate(H5P_DATASET_CREATE);
	hid_t space = H5Screate_simple(2, (hsize_t[]){ROWS, (hsize_t)ranks * BAND}, NULL);

	OK(H5Pset_fapl_mpio(fapl, MPI_COMM_WORLD, MPI_INFO_NULL));
	OK(H5Pset_chunk(chunked, 2, (hsize_t[]){32, 400}));

	hid_t file = H5Fcreate("field.h5", H5F_ACC_TRUNC, H5P_DEFAULT, fapl);

	fill(rank);
	for (int i = 0; i < 3; i++)
		move_band(H5Dcreate2(file, sets[i].name, H5T_NATIVE_DOUBLE, space, H5P_DEFAULT,
				     sets[i].is_chunked ? chunked : H5P_DEFAULT, H5P_DEFAULT),
			  rank, sets[i].style, true);
	OK(H5Fclose(file));
	file = H5Fopen("field.h5", H5F_ACC_RDONLY, fapl);
	for (int i = 0; i < 3; i++) {
		int owner = (rank + 1 + i) % ranks;

		move_band(H5Dopen2(file, sets[i].name, H5P_DEFAULT), owner, sets[i].style, false);
		check_and_clear(owner);
	}
	OK(H5Fclose(file));
	OK(H5Pclose(fapl));
}

static void use_pnetcdf(void)
{
	MPI_Offset start[] = {0, (MPI_Offset)rank * BAND}, count[] = {ROWS, BAND};
	int ncid, dimensions[2], variables[3], request, status;

	NC_OK(ncmpi_create(MPI_COMM_WORLD, "field.nc", NC_64BIT_DATA, MPI_INFO_NULL, &ncid));
	NC_OK(ncmpi_def_dim(ncid, "time", NC_UNLIMITED, &dimensions[0]));
	NC_OK(ncmpi_def_dim(ncid, "x", (MPI_Offset)ranks * BAND, &dimensions[1]));
	NC_OK(ncmpi_def_var(ncid, "collective", NC_DOUBLE, 2, dimensions, &variables[0]));
	NC_OK(ncmpi_def_var(ncid, "nonblocking", NC_DOUBLE, 2, dimensions, &variables[1]));
	NC_OK(ncmpi_def_var(ncid, "independent", NC_DOUBLE, 2, dimensions, &variables[2]));
	NC_OK(ncmpi_enddef(ncid));
	fill(rank);
	NC_OK(ncmpi_put_vara_double_all(ncid, variables[0], start, count, band[0]));
	NC_OK(ncmpi_iput_vara_double(ncid, variables[1], start, count, band[0], &request));
	NC_OK(ncmpi_wait_all(ncid, 1, &request, &status) ?: status);
	NC_OK(ncmpi_begin_indep_data(ncid));
	NC_OK(ncmpi_put_vara_double(ncid, variables[2], start, count, band[0]));
	NC_OK(ncmpi_close(ncid));

	NC_OK(ncmpi_open(MPI_COMM_WORLD, "field.nc", NC_NOWRITE, MPI_INFO_NULL, &ncid));
	for (int i = 0; i < 3; i++) {
		int owner = (rank + 1 + i) % ranks;

		start[1] = (MPI_Offset)owner * BAND;
		NC_OK(ncmpi_get_vara_double_all(ncid, variables[i], start, count, band[0]));
		check_and_clear(owner);
	}
	NC_OK(ncmpi_close(ncid));
}

int main(int argc, char **argv)
{
	MUST(MPI_Init(&argc, &argv) == MPI_SUCCESS);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	use_hdf5();
	use_pnetcdf();
	return MPI_Finalize();
}

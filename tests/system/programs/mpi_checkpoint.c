/* Two ranks write argv[1] collectively, read each other's part, delete it, and do it again. */
#include <mpi.h>

#include "must.h"

#define OK(call) MUST((call) == MPI_SUCCESS)

enum {
	COUNT = 25001
};

static void checkpoint(const char *path, int rank, int step)
{
	static int values[COUNT];
	const MPI_Offset part = sizeof(values);
	int other = 1 - rank;
	MPI_Offset size;
	MPI_File file;

	for (int i = 0; i < COUNT; i++)
		values[i] = rank * COUNT + i + step;
	OK(MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL,
			 &file));
	OK(MPI_File_write_at_all(file, rank * part, values, COUNT, MPI_INT, MPI_STATUS_IGNORE));
	OK(MPI_File_sync(file));
	OK(MPI_Barrier(MPI_COMM_WORLD));
	OK(MPI_File_sync(file));

	OK(MPI_File_get_size(file, &size));
	MUST(size == 2 * part);
	OK(MPI_File_read_at(file, other * part, values, COUNT, MPI_INT, MPI_STATUS_IGNORE));
	for (int i = 0; i < COUNT; i++)
		MUST(values[i] == other * COUNT + i + step);
	OK(MPI_File_close(&file));
	OK(MPI_Barrier(MPI_COMM_WORLD));
}

int main(int argc, char **argv)
{
	int rank;

	OK(MPI_Init(&argc, &argv));
	OK(MPI_Comm_rank(MPI_COMM_WORLD, &rank));
	checkpoint(argv[1], rank, 0);
	if (rank == 0)
		OK(MPI_File_delete(argv[1], MPI_INFO_NULL));
	OK(MPI_Barrier(MPI_COMM_WORLD));
	checkpoint(argv[1], rank, 1);
	return MPI_Finalize();
}

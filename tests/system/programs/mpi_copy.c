/*
 * mpi_copy independent|collective|nonblocking SOURCE TARGET
 *
 * The ranks share both files and take blocks in turn. SOURCE is a whole number of rounds long.
 */
#include <mpi.h>
#include <string.h>

#include "must.h"

#define OK(call) MUST((call) == MPI_SUCCESS)

enum {
	BLOCK = 256 * 1024
};

static void copy_block(MPI_File source, MPI_File target, MPI_Offset at, const char *style)
{
	static char block[BLOCK];
	MPI_Request request;

	if (strcmp(style, "nonblocking") == 0) {
		OK(MPI_File_iread_at(source, at, block, BLOCK, MPI_BYTE, &request));
		OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
		OK(MPI_File_iwrite_at(target, at, block, BLOCK, MPI_BYTE, &request));
		OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
	} else if (strcmp(style, "collective") == 0) {
		OK(MPI_File_read_at_all(source, at, block, BLOCK, MPI_BYTE, MPI_STATUS_IGNORE));
		OK(MPI_File_write_at_all(target, at, block, BLOCK, MPI_BYTE, MPI_STATUS_IGNORE));
	} else {
		OK(MPI_File_read_at(source, at, block, BLOCK, MPI_BYTE, MPI_STATUS_IGNORE));
		OK(MPI_File_write_at(target, at, block, BLOCK, MPI_BYTE, MPI_STATUS_IGNORE));
	}
}

int main(int argc, char **argv)
{
	MPI_File source, target;
	MPI_Offset size;
	int rank, ranks;

	OK(MPI_Init(&argc, &argv));
	MUST(argc == 4);
	OK(MPI_Comm_rank(MPI_COMM_WORLD, &rank));
	OK(MPI_Comm_size(MPI_COMM_WORLD, &ranks));
	OK(MPI_File_open(MPI_COMM_WORLD, argv[2], MPI_MODE_RDONLY, MPI_INFO_NULL, &source));
	OK(MPI_File_open(MPI_COMM_WORLD, argv[3], MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL,
			 &target));
	OK(MPI_File_get_size(source, &size));
	for (MPI_Offset block = rank; block < size / BLOCK; block += ranks)
		copy_block(source, target, block * BLOCK, argv[1]);
	OK(MPI_File_close(&source));
	OK(MPI_File_close(&target));
	return MPI_Finalize();
}

/* Writes a record and execs itself, again and again, with the file open on descriptor 9. */
#include "records.h"

enum {
	FILE_FD = 9,
	GENERATIONS = 10
};

int main(int argc, char **argv)
{
	if (argc == 1)
		MUST(dup2(create_file("f"), FILE_FD) == FILE_FD);

	uint32_t generation = lseek(FILE_FD, 0, SEEK_CUR) / sizeof(struct record);

	if (generation == GENERATIONS) {
		expect_records("f", GENERATIONS);
		return 0;
	}
	write_record(FILE_FD, generation);
	execl(argv[0], argv[0], "again", NULL);
	return 1;
}

/* Writes 100 records to ./f, checks them, and says so with write(). */
#include "records.h"

int main(void)
{
	int fd = create_file("f");

	for (uint32_t i = 0; i < 100; i++)
		write_record(fd, i);
	expect_records("f", 100);
	MUST(write(STDOUT_FILENO, "done\n", 5) == 5);
	return 0;
}

/* raw_calls PATH: tries that, a relative name and descriptor 3, and prints each errno. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "must.h"

static void say(long result)
{
	puts(result < 0 ? strerrorname_np(errno) : "worked");
}

int main(int argc, char **argv)
{
	char byte = 'x';

	MUST(argc == 2);
	say(open(argv[1], O_RDONLY));
	say(open("new", O_WRONLY | O_CREAT, 0644));
	say(read(3, &byte, 1));
	say(write(3, &byte, 1));
	say(pwrite(3, &byte, 1, 0));
	say((long)mmap(NULL, 1, PROT_READ, MAP_PRIVATE, 3, 0));
	return 0;
}

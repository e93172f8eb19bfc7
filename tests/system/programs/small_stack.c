/* A crash handler's first I/O takes little more than a page of stack beyond the kernel's own frame.
 */
#include <signal.h>
#include <string.h>

#include "records.h"

enum {
	UNTOUCHED = 0xaa
};

static unsigned char stack[1 << 16];
static volatile int fd = -1;
static const char *path;

static void on_signal(int number)
{
	struct stat status;

	(void)number;
	if (fd >= 0)
		MUST(write(fd, "x", 1) == 1 && stat(path, &status) == 0);
}

static size_t stack_used_by_handler(void)
{
	size_t untouched = 0;

	memset(stack, UNTOUCHED, sizeof(stack));
	MUST(raise(SIGUSR1) == 0);
	while (stack[untouched] == UNTOUCHED)
		untouched++;
	return sizeof(stack) - untouched;
}

/* small_stack WRITTEN LOOKED_AT */
int main(int argc, char **argv)
{
	struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK};

	MUST(argc == 3);
	path = argv[2];
	MUST(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof(stack)}, NULL) == 0);
	MUST(sigaction(SIGUSR1, &action, NULL) == 0);

	size_t idle = stack_used_by_handler();

	fd = open(argv[1], O_WRONLY | O_CREAT, 0644);
	MUST(fd >= 0 && stack_used_by_handler() - idle <= 4096 + 512);
	return 0;
}

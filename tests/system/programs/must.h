/* What the test programs share. Each exits 0 if all that it checks holds. */
#pragma once

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#define MUST(condition) ((condition) ? (void)0 : failed(__FILE__, __LINE__, #condition))

static inline _Noreturn void failed(const char *file, int line, const char *condition)
{
	dprintf(STDERR_FILENO, "%s:%d: false: %s (errno %d)\n", file, line, condition, errno);
	_exit(1);
}

#include "libio/wrap/next.h"

#include <dlfcn.h>

/* The linker gathers them. */
extern struct next __start_libio_next[], __stop_libio_next[];

void *next_find(struct next *next)
{
	return next->function = dlsym(RTLD_NEXT, next->name);
}

void next_find_all(void)
{
	for (struct next *next = __start_libio_next; next < __stop_libio_next; next++)
		next_find(next);
}

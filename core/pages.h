/* Zeroed memory straight from the kernel: unlike malloc, safe in a host's signal handler. */
#pragma once

#include <stddef.h>
#include <sys/mman.h>

static inline void *pages_alloc(size_t size)
{
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	return pages == MAP_FAILED ? NULL : pages;
}

static inline void pages_free(void *pages, size_t size)
{
	if (pages)
		munmap(pages, size);
}

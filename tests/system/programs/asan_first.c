/*
 * Preloaded with ASan's runtime and linked with -z initfirst, this starts ASan before any other
 * library. Started from p11-kit's call of newlocale, as in HDF5's tools, ASan hangs them at exit.
 */
#include <stdlib.h>

__attribute__((constructor)) static void start_asan(void)
{
	void *volatile block = malloc(1);

	free(block);
}

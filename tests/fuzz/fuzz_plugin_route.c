/* A path that enters HADAFS comes out under its mount path, and then comes out unchanged. */
#include <sys/mman.h>

#include "hadafs/plugin/route.h"
#include "tests/fuzz/fuzz.h"

#define MOUNT "/bb"

__attribute__((constructor)) static void make_config(void)
{
	int fd = memfd_create("spillway.conf", 0);

	dprintf(fd, "[hadafs]\nmount = " MOUNT "\n");
	setenv("SPILLWAY_CONF", path_format("/proc/self/fd/%d", fd).text, true);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *path = strndup((const char *)data, size);
	struct path inside, again;

	REQUIRE(route_to_hadafs(MOUNT "/f", &inside));
	if (!route_to_hadafs(path, &inside))
		return 0;
	REQUIRE(path_is_within(inside.text, MOUNT));
	REQUIRE(route_to_hadafs(inside.text, &again) && strcmp(again.text, inside.text) == 0);
	return 0;
}

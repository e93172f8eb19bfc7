/* The server's end of the file protocol and of hadash's orders, down to a store. See visitor.h. */
#include "hadafs/server/hadafs.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/visitor.h"

static unsigned recount(UNUSED const struct hadafs_settings *settings, unsigned count)
{
	return count;
}

static void start(void)
{
	static struct path store;
	static struct address mesh;
	static struct hadafs_settings settings = {
		.group = "fuzz",
		.store = store.text,
		.count = 1,
		.mesh = &mesh,
		.recount = recount,
		.patience = 10,
		.threads = 2,
	};
	const char *scratch = scratch_make();
	struct backend *backend;

	store = path_format("%s/store", scratch);
	REQUIRE(address_of_path(path_format("%s/mesh", scratch).text, &mesh) == 0);
	REQUIRE(hadafs_open(&settings, &backend, NULL) == 0);
	visitor_start(backend, settings.group, hadafs_close);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, start);
	visitor_run(data, size);
	return 0;
}

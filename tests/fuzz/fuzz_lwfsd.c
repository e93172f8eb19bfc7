/* The server's end of the file protocol, down to a real directory. See visitor.h. */
#include <sys/stat.h>

#include "lwfs/server/posix/posix.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/visitor.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct backend *backend;

	if (!backend) {
		struct path export = path_format("%s/export", scratch_make());

		REQUIRE(mkdir(export.text, 0777) == 0);
		REQUIRE(posix_backend_open(export.text, &(struct key){0}, 256, &backend) == 0);
		visitor_start(backend, "export", posix_backend_close);
	}
	visitor_run(data, size);
	return 0;
}

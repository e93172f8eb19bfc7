/* A size that is accepted is its digits times a power of 1,024, and has a label. */
#include "core/setup/size.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = strndup((const char *)data, size);
	uint64_t bytes;

	if (size_parse(text, &bytes))
		return 0;
	REQUIRE(strchr(size_label(bytes).text, 'B'));
	uint64_t count = strtoull(text, NULL, 10);

	while (bytes > count && bytes % 1024 == 0)
		bytes /= 1024;
	REQUIRE(bytes == count);
	return 0;
}

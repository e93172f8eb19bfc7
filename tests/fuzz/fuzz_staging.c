/* A message of the mover's that is accepted is written back the same. Any text is a pattern. */
#include "hadafs/server/mover/batch.h"
#include "hadafs/server/mover/excludes.h"
#include "tests/fuzz/fuzz.h"

#define CHECK(code, value)                                                                         \
	do {                                                                                       \
		struct wire in = wire_over(data, size), out = wire_over(again, size);              \
		code((struct codec){&in, true}, value);                                            \
		if (!in.failed)                                                                    \
			code((struct codec){&out, false}, value);                                  \
		REQUIRE(in.failed || (wire_used(&out) == wire_used(&in) &&                         \
				      !memcmp(again, data, wire_used(&in))));                      \
	} while (0)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE uint8_t *again = malloc(size + 1);
	AUTO_FREE char *text = strndup((const char *)data, min(size, (size_t)256));
	struct staging staging = {0};
	struct batch_head head = {0};
	struct tally tally = {0};
	struct note note = {0};
	struct job job = {.from.path = ""};

	CHECK(code_staging, &staging);
	staging_free(&staging);
	CHECK(code_job, &job);
	CHECK(code_batch_head, &head);
	CHECK(code_tally, &tally);
	CHECK(code_note, &note);

	bool matches_itself = pattern_excludes(text, text, true);

	REQUIRE(matches_itself || strpbrk(text, "*?[/"));
	return 0;
}

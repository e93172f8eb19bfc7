/* A record or a step that is accepted is written back as the same bytes. */
#include "hadafs/server/store/steps.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE uint8_t *again = malloc(size + 1);
	struct wire in = wire_over(data, size), out = wire_over(again, size);
	struct step step = {0};
	AUTO_RECORD(record);

	code_step((struct codec){&in, true}, &step);
	if (!in.failed) {
		code_step((struct codec){&out, false}, &step);
		REQUIRE(wire_used(&out) == wire_used(&in) && !memcmp(again, data, wire_used(&in)));
	}
	if (record_decode(data, size, &record) == 0) {
		out = wire_over(again, size);
		code_summary((struct codec){&out, false}, &record.summary);
		wire_put(&out, record.items, record.items_size);
		REQUIRE(wire_finished(&out) && !memcmp(again, data, size));
	}
	return 0;
}

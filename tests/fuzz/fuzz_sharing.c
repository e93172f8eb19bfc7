/* Rules that are taken have one spelling. No report, verdict or offer leads out of bounds. */
#include "lwfs/client/placing.h"
#include "lwfs/server/sharing/chair.h"
#include "tests/fuzz/fuzz.h"

static void check_rules(struct wire wire)
{
	static uint8_t copy[IO_MAX];
	struct wire out = wire_over(copy, sizeof(copy));
	AUTO_RULES struct rules rules = {0};

	if (rules_get(&wire, &rules))
		return;
	rules_put(&out, &rules);
	REQUIRE(wire_used(&out) == wire_used(&wire) && !memcmp(copy, wire.start, wire_used(&out)));
}

static void check_conference(struct wire wire)
{
	static struct report report;
	static struct verdict verdict;
	struct wire again = wire;

	code_verdict((struct codec){&again, true}, &verdict);
	code_report((struct codec){&wire, true}, &report);
	if (wire.failed)
		return;

	struct chair *chair = chair_create();

	chair_hear(chair, &report, NS_PER_SECOND, &verdict);
	chair_destroy(chair);
	REQUIRE(verdict.claim_count == report.claim_count);
}

static void check_offers(struct wire wire)
{
	static struct host known[] = {{.name = "a", .port = 1}, {.name = "b.c", .port = 1}};
	static const struct servers servers = {.count = 2};
	struct placing placing = {0};

	placing_take(&placing, wire, &servers, &(struct hostlist){known, 2}, 0, false);
	REQUIRE(placing_pick(&placing, &servers, 0) < 2);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	check_rules(wire_over(data, size));
	check_conference(wire_over(data, size));
	check_offers(wire_over(data, size));
	return 0;
}

/* A list is refused with a reason, or gives hosts whose labels read back as themselves. */
#include "core/setup/allowlist.h"
#include "core/setup/hostlist.h"
#include "tests/fuzz/fuzz.h"

static void check_label(const struct host *host)
{
	struct hostlist again;

	REQUIRE(!hostlist_parse(host_label(host).text, 1, &again, NULL));
	REQUIRE(again.count == 1);
	REQUIRE(!strcmp(again.hosts->name, host->name) && again.hosts->port == host->port);
	hostlist_free(&again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = strndup((const char *)data, size);
	struct problem problem = {""};
	struct hostlist list;

	REQUIRE(!allowlist_check(text, &problem) || problem.text[0]);
	problem.text[0] = '\0';
	if (hostlist_parse(text, 7100, &list, &problem)) {
		REQUIRE(problem.text[0] && !list.hosts);
		return 0;
	}
	REQUIRE(list.count >= 1 && list.count <= HOSTLIST_MAX);
	check_label(&list.hosts[0]);
	check_label(&list.hosts[list.count - 1]);
	hostlist_free(&list);
	return 0;
}

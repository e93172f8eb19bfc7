/* Which server a node picks. No name here is looked up, and no address is reached. */
#include "core/setup/nearest.h"
#include "tests/unit/unit.h"

static size_t nearest(const char *text, long node)
{
	struct hostlist servers;

	assert_int_equal(hostlist_parse(text, 1, &servers, NULL), 0);
	size_t place = server_nearest(&servers, node);

	hostlist_free(&servers);
	return place;
}

static void nodes_take_turns_among_distant_servers(void **state UNUSED)
{
	for (long node = 0; node < 7; node++)
		assert_int_equal(nearest("far-away[1-3].invalid", node), node % 3);
}

static void server_with_this_hosts_name_comes_first(void **state UNUSED)
{
	char own[HOST_NAME_SIZE] = "", list[4 * HOST_NAME_SIZE];

	gethostname(own, sizeof(own) - 1);
	own[strcspn(own, ".")] = '\0';
	sprintf(list, "%s0, far-away, %s.invalid", own, own);
	for (long node = -1; node < 3; node++)
		assert_int_equal(nearest(list, node), 2);
}

static void nodes_take_turns_among_the_servers_on_their_host(void **state UNUSED)
{
	for (long node = 0; node < 5; node++)
		assert_int_equal(nearest("far-away, 127.0.0.1, 192.0.2.77, localhost", node),
				 node % 2 ? 3 : 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(nodes_take_turns_among_distant_servers),
		cmocka_unit_test(server_with_this_hosts_name_comes_first),
		cmocka_unit_test(nodes_take_turns_among_the_servers_on_their_host),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

#include <errno.h>

#include "core/setup/hostlist.h"
#include "tests/unit/unit.h"

static void assert_expands(const char *text, const char *expected)
{
	struct problem problem;
	struct hostlist list;
	char labels[8 * KIB] = "";
	char *end = labels;

	if (hostlist_parse(text, 7, &list, &problem))
		fail_msg("%s", problem.text);
	for (size_t i = 0; i < list.count; i++)
		end += sprintf(end, "%s ", host_label(&list.hosts[i]).text);
	hostlist_free(&list);
	assert_string_equal(labels, expected);
}

static void assert_refused(const char *text, const char *cause)
{
	struct problem problem;
	struct hostlist list;

	assert_int_equal(hostlist_parse(text, 7, &list, &problem), -EINVAL);
	assert_contains(problem.text, cause);
	assert_null(list.hosts);
}

static void hosts_come_in_the_order_written(void **state UNUSED)
{
	assert_expands("b, a:9\tc,", "b:7 a:9 c:7 ");
	assert_expands("fwd[09-10, 2]:80", "fwd09:80 fwd10:80 fwd2:80 ");
	assert_expands("n[9-10].ib", "n9.ib:7 n10.ib:7 ");
	assert_expands("r[1-2]n[1-2]", "r1n1:7 r1n2:7 r2n1:7 r2n2:7 ");
	assert_expands("10.0.0.[1-2]", "10.0.0.1:7 10.0.0.2:7 ");
	assert_expands("a:[80-81]", "a:80 a:81 ");
}

static void ipv6_address_goes_in_brackets(void **state UNUSED)
{
	assert_expands("[::1], [fe80::1%ib0]:[8-9]", "[::1]:7 [fe80::1%ib0]:8 [fe80::1%ib0]:9 ");
	assert_refused("::1", "write an IPv6 address as [::1]:7100");
	assert_refused("[::g]", "is not an IPv6 address");
	assert_refused("[::1]80", "bad port");
}

static void each_mistake_is_named_with_its_pattern(void **state UNUSED)
{
	assert_refused(" , ", "no host is named");
	assert_refused("a, fwd[1-4", "\"fwd[1-4\" has no closing");
	assert_refused("a, fwd[4-1], b", "\"fwd[4-1]\" has a range that runs backwards");
	assert_refused("fwd[]", "bad range");
	assert_refused("fwd[1-]", "bad range");
	assert_refused("fwd[a-c]", "bad range");
	assert_refused("fwd[1[2]]", "bad range");
	assert_refused("fwd1]", "is not a host name");
	assert_refused("-fwd", "is not a host name");
	assert_refused(":80", "is not a host name");
	assert_refused("10.0.0.[008-012]", "with no leading 0");
	assert_refused("10.1.[0-3]", "write four numbers");
	assert_refused("a:", "bad port");
	assert_refused("a:0", "bad port");
	assert_refused("a:65536", "bad port");
}

static void limits_are_exact(void **state UNUSED)
{
	char name[HOST_NAME_SIZE + 1] = "";
	struct hostlist list;

	assert_int_equal(hostlist_parse("n[1-65536]", 7, &list, NULL), 0);
	assert_string_equal(list.hosts[HOSTLIST_MAX - 1].name, "n65536");
	hostlist_free(&list);
	assert_refused("n[0-65536]", "at most 65536 hosts");
	assert_refused("n[0-999999999]x[0-999999999]", "at most 65536 hosts");

	memset(name, 'a', HOST_NAME_SIZE - 1);
	assert_int_equal(hostlist_parse(name, 7, &list, NULL), 0);
	hostlist_free(&list);
	name[HOST_NAME_SIZE - 1] = 'a';
	assert_refused(name, "at most 255 characters");
}

/* Writes a random pattern at `*text`, and the hosts that it stands for at `*expected`. */
static void add_pattern(struct dice *dice, char **text, char **expected)
{
	static const char *const stems[] = {"fwd", "n-", "a.1.2.", "A_"};
	static const char *const tails[] = {"", "-ib", ".example"};
	const char *stem = dice_pick(dice, stems);
	const char *tail = dice_pick(dice, tails);
	unsigned port = 1 + dice_throw(dice, 65535);

	*text += sprintf(*text, "%s[", stem);
	for (unsigned left = 1 + dice_throw(dice, 3); left--;) {
		int width = (int)dice_throw(dice, 5);
		unsigned first = dice_throw(dice, 120);
		unsigned last = first + dice_throw(dice, 12);

		*text += sprintf(*text, "%0*u-%0*u%s", width, first, width, last, left ? "," : "]");
		for (unsigned n = first; n <= last; n++)
			*expected += sprintf(*expected, "%s%0*u%s:%u ", stem, width, n, tail, port);
	}
	*text += sprintf(*text, "%s:%u%s", tail, port, dice_throw(dice, 2) ? "," : " ");
}

static void list_equals_its_hosts_written_out(void **state UNUSED)
{
	struct dice dice = dice_start();

	for (int round = 0; round < 2000; round++) {
		char text[KIB], expected[8 * KIB];
		char *text_end = text, *expected_end = expected;

		for (unsigned left = 1 + dice_throw(&dice, 4); left--;)
			add_pattern(&dice, &text_end, &expected_end);
		assert_expands(text, expected);
		assert_expands(expected, expected);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(hosts_come_in_the_order_written),
		cmocka_unit_test(ipv6_address_goes_in_brackets),
		cmocka_unit_test(each_mistake_is_named_with_its_pattern),
		cmocka_unit_test(limits_are_exact),
		cmocka_unit_test(list_equals_its_hosts_written_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

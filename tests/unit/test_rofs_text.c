#include <arpa/inet.h>
#include <errno.h>

#include "core/setup/networks.h"
#include "rofs/image.h"
#include "rofs/order.h"
#include "tests/unit/unit.h"

static void random_text(struct dice *dice, const char *alphabet, char *text, unsigned most)
{
	for (unsigned left = dice_throw(dice, most); left; left--)
		*text++ = alphabet[dice_throw(dice, (unsigned)strlen(alphabet))];
	*text = '\0';
}

static void a_label_that_is_taken_is_plain_and_spells_back(void **state UNUSED)
{
	struct dice dice = dice_start();
	struct image image = {.id = "0123456789abcdef"};
	unsigned taken = 0;
	char text[12];

	for (int round = 0; round < 5000; round++) {
		random_text(&dice, "aZ09._+-:/ \xc3", text, sizeof(text));
		if (label_parse(text, &image.label, NULL))
			continue;
		struct target_name target = image_target_name(&image);

		taken++;
		assert_string_equal(label_text(&image.label).text, text);
		assert_true(*text != '.' && *text != '-' && !strpbrk(text, "/ \xc3"));
		assert_int_equal(strspn(target.text, "abcdefghijklmnopqrstuvwxyz0123456789.:-"),
				 strlen(target.text));
	}
	assert_true(taken > 100);
}

static void a_trace_reads_back_in_its_order(void **state UNUSED)
{
	struct dice dice = dice_start();
	struct order *order = NULL, *again;
	char path[12], *text;
	size_t size;

	for (int round = 0; round < 500; round++) {
		random_text(&dice, "ab# \t\\\xff", path, sizeof(path) - 1);
		path[strlen(path) + 1] = '\0';
		path[strlen(path)] = 'z';
		assert_int_equal(order_add(&order, path, strlen(path)), 0);
	}
	FILE *out = open_memstream(&text, &size);

	order_write(order, out);
	fclose(out);
	assert_int_equal(order_parse(text, size, &again, NULL), 0);
	assert_int_equal(HASH_COUNT(again), HASH_COUNT(order));
	for (struct order *a = order, *b = again; a && b; a = a->hh.next, b = b->hh.next)
		assert_string_equal(a->path, b->path);
	order_free(&order);
	order_free(&again);
	free(text);
}

static void a_trace_may_be_as_an_editor_saves_it(void **state UNUSED)
{
	static const char text[] = "\xef\xbb\xbf# rofs trace 1\r\n\r\n  ./a b \r/c\n# note\nc\nd";
	static const char *const paths[] = {"a b", "c", "d"};
	struct order *order;

	assert_int_equal(order_parse(text, strlen(text), &order, NULL), 0);
	assert_int_equal(HASH_COUNT(order), ARRAY_SIZE(paths));
	for (unsigned i = 0; i < ARRAY_SIZE(paths); i++)
		assert_int_equal(order_find(order, paths[i])->place, i);
	order_free(&order);
	assert_int_equal(order_parse("# rofs trace 10\n", 16, &order, NULL), -EINVAL);
	order_free(&order);
}

static void a_network_holds_just_the_addresses_under_its_mask(void **state UNUSED)
{
	static const char *const mistakes[] = {"10.1", "10.0.0.0/33", "::/129",
					       "host", "1.2.3.4/",    ","};
	struct dice dice = dice_start();
	struct networks list;
	char text[64];

	for (int round = 0; round < 2000; round++) {
		uint32_t base = (uint32_t)dice_number(&dice, 32),
			 change = (uint32_t)dice_number(&dice, 32);
		unsigned bits = dice_throw(&dice, 33);
		struct sockaddr_in caller = {AF_INET, .sin_addr = {htonl(base ^ change)}};

		snprintf(text, sizeof(text), "fd00::/8, %s/%u",
			 inet_ntoa((struct in_addr){htonl(base)}), bits);
		assert_int_equal(networks_parse(text, &list, NULL), 0);
		assert_int_equal(networks_allow(&list, (struct sockaddr *)&caller),
				 !((uint64_t)change >> (32 - bits)));
	}
	for (size_t i = 0; i < ARRAY_SIZE(mistakes); i++)
		assert_int_equal(networks_parse(mistakes[i], &list, NULL), -EINVAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_label_that_is_taken_is_plain_and_spells_back),
		cmocka_unit_test(a_trace_reads_back_in_its_order),
		cmocka_unit_test(a_trace_may_be_as_an_editor_saves_it),
		cmocka_unit_test(a_network_holds_just_the_addresses_under_its_mask),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

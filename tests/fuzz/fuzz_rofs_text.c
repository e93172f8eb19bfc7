/* A label, a record or a trace that is accepted reads the same once it has been written again. */
#include "core/setup/networks.h"
#include "rofs/channel.h"
#include "rofs/image.h"
#include "rofs/order.h"
#include "tests/fuzz/fuzz.h"

static void try_record(const char *text)
{
	json_auto_t *record = json_loads(text, 0, NULL);
	struct image image, again;

	if (!image_from_json(record, &image))
		return;
	json_auto_t *first = image_to_json(&image);

	REQUIRE(image_from_json(first, &again));

	json_auto_t *second = image_to_json(&again);

	REQUIRE(json_equal(first, second) && !strchr(image.id, '/'));
}

static void try_trace(const char *text, size_t size)
{
	struct order *order, *again = NULL;
	char *written = NULL;
	size_t length;

	if (!order_parse(text, size, &order, NULL)) {
		FILE *out = open_memstream(&written, &length);

		order_write(order, out);
		fclose(out);
		REQUIRE(!order_parse(written, length, &again, NULL));
		REQUIRE(HASH_COUNT(order) == HASH_COUNT(again));
		for (const struct order *each = order; each; each = each->hh.next)
			REQUIRE(order_find(again, each->path));
	}
	free(written);
	order_free(&order);
	order_free(&again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size);
	struct networks networks;
	struct label label;

	if (!label_parse(text, &label, NULL))
		REQUIRE(!strcmp(label_text(&label).text, text) && !strchr(text, '/') &&
			*text != '.');
	if (!networks_parse(text, &networks, NULL)) {
		struct sockaddr_in6 first = {AF_INET6, .sin6_addr = networks.networks[0].address};

		REQUIRE(networks_allow(&networks, (struct sockaddr *)&first));
	}
	try_record(text);
	try_trace((const char *)data, size);
	free(text);
	return 0;
}

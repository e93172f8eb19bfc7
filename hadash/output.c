#include "hadash/output.h"

#include <sodium.h>
#include <string.h>

#include "core/setup/log.h"
#include "core/setup/text.h"

void *must_have(void *memory)
{
	if (memory)
		return memory;
	log_error("out of memory");
	exit(EXIT_FAILURE);
}

static char *escaped(const char *name)
{
	size_t size = TEXT_ESCAPE_GROWTH * strlen(name) + 1;
	char *copy = must_have(malloc(size));

	text_escape(copy, size, name);
	return copy;
}

void print_name(const char *name)
{
	static int is_terminal = -1;

	if (is_terminal < 0)
		is_terminal = isatty(STDOUT_FILENO);

	char *safe = is_terminal ? escaped(name) : NULL;

	fputs_unlocked(safe ?: name, stdout);
	free(safe);
}

void json_set_name(json_t *object, const char *key, const char *name)
{
	if (json_object_set_new(object, key, json_string(name)) == 0)
		return;

	size_t size = sodium_base64_ENCODED_LEN(strlen(name), sodium_base64_VARIANT_ORIGINAL);
	char *exact = must_have(malloc(size));
	char *readable = escaped(name);
	char exact_key[64];

	sodium_bin2base64(exact, size, (const uint8_t *)name, strlen(name),
			  sodium_base64_VARIANT_ORIGINAL);
	snprintf(exact_key, sizeof(exact_key), "%s_base64", key);
	json_object_set_new(object, key, must_have(json_string(readable)));
	json_object_set_new(object, exact_key, must_have(json_string(exact)));
	free(readable);
	free(exact);
}

static void dump(json_t *value)
{
	json_dumpf(must_have(value), stdout, JSON_ENSURE_ASCII | JSON_ENCODE_ANY);
	json_decref(value);
}

void json_print(json_t *document)
{
	dump(document);
	putchar('\n');
}

void json_list_add(struct json_list *list, json_t *element)
{
	fputs(list->has_begun ? ",\n" : "[\n", stdout);
	list->has_begun = true;
	dump(element);
}

void json_list_end(struct json_list *list)
{
	puts(list->has_begun ? "\n]" : "[]");
}

static uintmax_t rounded_up(uint64_t amount, uint64_t unit)
{
	return amount / unit + (amount % unit != 0);
}

struct amount_label amount_label(uint64_t bytes, uint64_t unit)
{
	struct amount_label label;
	const char *letter = "KMGTPE";

	if (unit || bytes < KIB) {
		sprintf(label.text, "%ju", rounded_up(bytes, unit ?: 1));
		return label;
	}
	for (unit = KIB; rounded_up(bytes, unit) >= KIB; unit *= KIB)
		letter++;

	unsigned tenths = (unsigned)(bytes / unit * 10 + rounded_up(bytes % unit * 10, unit));

	if (tenths < 100)
		sprintf(label.text, "%u.%u%c", tenths / 10, tenths % 10, *letter);
	else
		sprintf(label.text, "%u%c", (unsigned)rounded_up(bytes, unit), *letter);
	return label;
}

int complain(const char *path, int error)
{
	log_error("%s: %s", path, strerror(-error));
	return EXIT_FAILURE;
}

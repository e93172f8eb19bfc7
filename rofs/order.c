#include "rofs/order.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define HEADER_STEM "# rofs trace "
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

int order_add(struct order **order, const char *path, size_t length)
{
	struct order *entry;

	HASH_FIND(hh, *order, path, length, entry);
	if (entry)
		return 0;
	entry = calloc(1, sizeof(*entry) + length + 1);
	if (!entry)
		return -ENOMEM;
	memcpy(entry->path, path, length);
	entry->place = HASH_COUNT(*order);
	HASH_ADD_KEYPTR(hh, *order, entry->path, length, entry);
	return 0;
}

struct order *order_find(struct order *order, const char *path)
{
	struct order *entry;

	HASH_FIND_STR(order, path, entry);
	return entry;
}

void order_free(struct order **order)
{
	struct order *entry = *order;

	HASH_CLEAR(hh, *order);
	while (entry) {
		struct order *next = entry->hh.next;

		free(entry);
		entry = next;
	}
}

struct line {
	const char *text;
	size_t length;
};

static bool drop_prefix(struct line *line, const char *prefix)
{
	size_t length = strlen(prefix);

	if (line->length < length || memcmp(line->text, prefix, length) != 0)
		return false;
	*line = (struct line){line->text + length, line->length - length};
	return true;
}

static int take_line(struct line line, struct order **order, struct problem *problem)
{
	while (line.length && isspace((unsigned char)line.text[line.length - 1]))
		line.length--;
	while (drop_prefix(&line, " ") || drop_prefix(&line, "\t"))
		;
	struct line version = line;

	if (drop_prefix(&version, HEADER_STEM) && version.length &&
	    isdigit((unsigned char)*version.text) &&
	    (!drop_prefix(&version, "1") || version.length))
		return problem_set(problem, -EINVAL,
				   "it is from another version of rofs; trace the command again");
	if (drop_prefix(&line, "#"))
		return 0;
	while (drop_prefix(&line, "./") || drop_prefix(&line, "/"))
		;
	if (line.length && order_add(order, line.text, line.length))
		return problem_set(problem, -ENOMEM, "out of memory");
	return 0;
}

int order_parse(const char *text, size_t size, struct order **order, struct problem *problem)
{
	struct line rest = {text, size};
	int error = 0;

	*order = NULL;
	if (size && memchr(text, '\0', size))
		return problem_set(problem, -EINVAL,
				   "it is not text; save it as UTF-8, not UTF-16");
	drop_prefix(&rest, BYTE_ORDER_MARK);
	while (!error && rest.length) {
		struct line line = {rest.text, 0};

		while (line.length < rest.length && !strchr("\r\n", rest.text[line.length]))
			line.length++;
		error = take_line(line, order, problem);
		line.length += line.length < rest.length;
		rest = (struct line){rest.text + line.length, rest.length - line.length};
	}
	return error;
}

void order_write(const struct order *order, FILE *out)
{
	fputs(ORDER_HEADER "\n", out);
	for (; order; order = order->hh.next) {
		const char *path = order->path;

		if (!strpbrk(path, "\r\n") && !isspace((unsigned char)path[strlen(path) - 1]))
			fprintf(out, "%s%s\n", strchr("# \t", *path) ? "./" : "", path);
	}
}

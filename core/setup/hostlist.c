/*
 * A list is patterns, apart by commas or spaces. Each bracket in a pattern stands for the numbers
 * in it, and the leftmost varies slowest. Only what comes of that is read as "name:port", so a
 * port can be a range too. A leading bracket with a colon in it is an IPv6 address instead.
 */
#include "core/setup/hostlist.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <string.h>

#include "core/setup/size.h"
#include "core/setup/text.h"

#define SPACES " \t\r\n"
#define SEPARATORS "," SPACES
#define MAX_DIGITS 9

struct expansion {
	struct hostlist *list;
	size_t capacity;
	uint16_t default_port;
	const char *pattern;
	const char *pattern_end;
	char word[sizeof(struct host_label)]; /* the pattern so far, with its numbers filled in */
	struct problem *problem;
};

struct range {
	unsigned long first;
	unsigned long last;
	int width; /* of the first number as typed, leading zeros and all */
};

static int refuse(const struct expansion *expansion, const char *reason)
{
	size_t length = (size_t)(expansion->pattern_end - expansion->pattern);

	return problem_set(expansion->problem, -EINVAL, "\"%s\" %s",
			   text_excerpt(expansion->pattern, length).text, reason);
}

static int refuse_length(const struct expansion *expansion)
{
	return refuse(expansion, "is too long; a host name has at most 255 characters");
}

static bool is_host_name(const char *name)
{
	if (!isalnum((unsigned char)*name))
		return false;
	while (isalnum((unsigned char)*name) || (*name && strchr(".-_", *name)))
		name++;
	return !*name;
}

/* With or without a zone, as in fe80::1%ib0. */
static bool is_ipv6_address(const char *name)
{
	const char *zone = strchrnul(name, '%');
	char address[INET6_ADDRSTRLEN];
	struct in6_addr parsed;

	if (snprintf(address, sizeof(address), "%.*s", (int)(zone - name), name) >=
	    (int)sizeof(address))
		return false;
	return inet_pton(AF_INET6, address, &parsed) == 1 && (!*zone || is_host_name(zone + 1));
}

/* The resolver would take 10.0.0.010 for 10.0.0.8, and 10.1.2 for 10.1.0.2. */
static bool is_odd_ipv4_address(const char *name)
{
	struct in_addr parsed;

	return strchr(name, '.') && inet_aton(name, &parsed) &&
	       inet_pton(AF_INET, name, &parsed) != 1;
}

static int append(struct expansion *expansion, const struct host *host)
{
	struct hostlist *list = expansion->list;

	if (list->count == HOSTLIST_MAX)
		return refuse(expansion, "makes the list too long; it holds at most 65536 hosts");
	if (list->count == expansion->capacity) {
		size_t capacity = list->count ? 2 * list->count : 4;
		struct host *hosts = reallocarray(list->hosts, capacity, sizeof(*hosts));

		if (!hosts)
			return problem_set(expansion->problem, -ENOMEM, "out of memory");
		list->hosts = hosts;
		expansion->capacity = capacity;
	}
	list->hosts[list->count++] = *host;
	return 0;
}

/* Reads the finished word as name, name:port, [address] or [address]:port. */
static int add_word(struct expansion *expansion)
{
	bool bracketed = expansion->word[0] == '[';
	const char *name = expansion->word + bracketed;
	size_t length = strcspn(name, bracketed ? "]" : ":");
	const char *rest = name + length + bracketed;
	uint64_t port = expansion->default_port;
	struct host host = {0};

	if (length >= sizeof(host.name))
		return refuse_length(expansion);
	memcpy(host.name, name, length);
	if (bracketed && !is_ipv6_address(host.name))
		return refuse(expansion, "is not an IPv6 address; write one as [::1]:7100");
	if (!bracketed && *rest && strchr(rest + 1, ':'))
		return refuse(expansion, "has several colons; write an IPv6 address as [::1]:7100");
	if (!bracketed && !is_host_name(host.name))
		return refuse(expansion, "is not a host name; use letters, digits, '.' and '-'");
	if (is_odd_ipv4_address(host.name))
		return refuse(expansion,
			      "is not an address; write four numbers, with no leading 0");
	if (*rest && (*rest != ':' || number_parse(rest + 1, 1, UINT16_MAX, &port)))
		return refuse(expansion, "has a bad port; write host:port, from 1 to 65535");
	host.port = (uint16_t)port;
	return append(expansion, &host);
}

/* Reads a number and the spaces around it. Returns how many digits it has, or 0 for none. */
static int take_number(const char **cursor, unsigned long *number)
{
	const char *start = *cursor + strspn(*cursor, SPACES);
	size_t digits = strspn(start, "0123456789");

	if (!digits || digits > MAX_DIGITS)
		return 0;
	*number = strtoul(start, NULL, 10);
	*cursor = start + digits + strspn(start + digits, SPACES);
	return (int)digits;
}

/* Reads "7" or "01-16", and stops at the comma or bracket after it. */
static int take_range(const struct expansion *expansion, const char **cursor, struct range *range)
{
	bool valid = (range->width = take_number(cursor, &range->first));

	range->last = range->first;
	if (valid && **cursor == '-') {
		++*cursor;
		valid = take_number(cursor, &range->last);
	}
	if (!valid || (**cursor != ',' && **cursor != ']'))
		return refuse(expansion, "has a bad range; write one as fwd[01-16,20]");
	if (range->last < range->first)
		return refuse(expansion,
			      "has a range that runs backwards; put the lower end first");
	return 0;
}

static int expand(struct expansion *expansion, const char *cursor, const char *scan, size_t used);

/* Expands the bracket at `cursor`, and what follows it, after the word's first `used` bytes. */
static int expand_bracket(struct expansion *expansion, const char *cursor, size_t used)
{
	const char *after = strchrnul(cursor, ']') + 1;
	size_t room = sizeof(expansion->word) - used;
	int error = 0;

	while (!error && *cursor++ != ']') {
		struct range range = {0};

		error = take_range(expansion, &cursor, &range);
		for (unsigned long number = range.first; !error && number <= range.last; number++) {
			size_t digits = (size_t)snprintf(expansion->word + used, room, "%0*lu",
							 range.width, number);

			error = digits < room ? expand(expansion, after, after, used + digits)
					      : refuse_length(expansion);
		}
	}
	return error;
}

/* Expands the pattern from `cursor` on. Brackets before `scan` are kept as they are. */
static int expand(struct expansion *expansion, const char *cursor, const char *scan, size_t used)
{
	const char *bracket = memchr(scan, '[', (size_t)(expansion->pattern_end - scan));
	size_t length = (size_t)((bracket ? bracket : expansion->pattern_end) - cursor);

	if (used + length >= sizeof(expansion->word))
		return refuse_length(expansion);
	memcpy(expansion->word + used, cursor, length);
	expansion->word[used + length] = '\0';
	return bracket ? expand_bracket(expansion, bracket, used + length) : add_word(expansion);
}

/* Expands the pattern that starts at `text`, and notes where it ends. */
static int expand_pattern(struct expansion *expansion, const char *text)
{
	bool ipv6 = text[0] == '[' && text[strcspn(text, ":]")] == ':';
	bool open = false;
	const char *end = text;

	for (; *end && (open || !strchr(SEPARATORS, *end)); end++)
		open = *end == '[' || (open && *end != ']');
	expansion->pattern = text;
	expansion->pattern_end = end;
	if (open)
		return refuse(expansion, "has no closing \"]\"; add one");
	return expand(expansion, text, ipv6 ? strchr(text, ']') : text, 0);
}

int hostlist_parse(const char *text, uint16_t default_port, struct hostlist *list,
		   struct problem *problem)
{
	struct expansion expansion = {
		.list = list, .default_port = default_port, .problem = problem};

	*list = (struct hostlist){0};
	while (*(text += strspn(text, SEPARATORS))) {
		int error = expand_pattern(&expansion, text);

		if (error) {
			hostlist_free(list);
			return error;
		}
		text = expansion.pattern_end;
	}
	if (!list->count)
		return problem_set(problem, -EINVAL, "no host is named; write fwd01 or fwd[01-16]");
	return 0;
}

void hostlist_free(struct hostlist *list)
{
	free(list->hosts);
	*list = (struct hostlist){0};
}

struct host_label host_label(const struct host *host)
{
	struct host_label label;

	snprintf(label.text, sizeof(label.text), strchr(host->name, ':') ? "[%s]:%u" : "%s:%u",
		 host->name, host->port);
	return label;
}

static int compare_hosts(const void *left, const void *right)
{
	const struct host *a = *(const struct host *const *)left;
	const struct host *b = *(const struct host *const *)right;

	return a->port != b->port ? a->port - b->port : strcasecmp(a->name, b->name);
}

int hostlist_find_repeat(const struct hostlist *list, const struct host **twice)
{
	AUTO_FREE const struct host **sorted = calloc(list->count, sizeof(const struct host *));

	*twice = NULL;
	if (!sorted)
		return -ENOMEM;
	for (size_t i = 0; i < list->count; i++)
		sorted[i] = &list->hosts[i];
	qsort(sorted, list->count, sizeof(const struct host *), compare_hosts);
	for (size_t i = 1; !*twice && i < list->count; i++)
		if (!compare_hosts(&sorted[i - 1], &sorted[i]))
			*twice = sorted[i];
	return 0;
}

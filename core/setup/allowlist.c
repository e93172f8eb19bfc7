#include "core/setup/allowlist.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>

#include "core/setup/hostlist.h"
#include "core/setup/log.h"

#define SEPARATORS ", \t"

struct allowlist {
	struct networks networks;
	struct in6_addr *hosts; /* sorted */
	size_t host_count;
};

/* A comma in brackets belongs to its entry. */
static size_t entry_length(const char *text)
{
	bool in_brackets = false;
	size_t length = 0;

	for (; text[length] && (in_brackets || !strchr(SEPARATORS, text[length])); length++)
		in_brackets = text[length] == '[' || (in_brackets && text[length] != ']');
	return length;
}

static bool is_numeric(const char *entry, size_t length)
{
	return memchr(entry, '/', length) || memchr(entry, ':', length) ||
	       strspn(entry, "0123456789.") >= length;
}

static int parse(const char *text, struct networks *networks, struct hostlist *names,
		 struct problem *problem)
{
	AUTO_FREE char *numeric = calloc(1, strlen(text) + 2);
	AUTO_FREE char *named = calloc(1, strlen(text) + 2);
	char *ends[] = {named, numeric};

	if (!numeric || !named)
		return problem_set(problem, -ENOMEM, "out of memory");
	for (size_t length; *(text += strspn(text, SEPARATORS)); text += length) {
		length = entry_length(text);

		char **end = &ends[is_numeric(text, length)];

		if (*end != named && *end != numeric)
			*(*end)++ = ',';
		*end = mempcpy(*end, text, length);
	}

	int error = *numeric || !*named ? networks_parse(numeric, networks, problem) : 0;

	return error || !*named ? error : hostlist_parse(named, 1, names, problem);
}

int allowlist_check(const char *text, struct problem *problem)
{
	struct networks networks;
	struct hostlist names = {0};
	int error = parse(text, &networks, &names, problem);

	hostlist_free(&names);
	return error;
}

static int add_addresses(struct allowlist *list, const struct addrinfo *found)
{
	for (; found; found = found->ai_next) {
		struct in6_addr *grown =
			reallocarray(list->hosts, list->host_count + 1, sizeof(*grown));

		if (!grown)
			return -ENOMEM;
		list->hosts = grown;
		list->hosts[list->host_count++] = address_as_six(found->ai_addr);
	}
	return 0;
}

static int look_up(struct allowlist *list, const struct hostlist *names)
{
	const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
	const char *example = NULL;
	size_t unknown = 0;
	int error = 0;

	for (size_t i = 0; !error && i < names->count; i++) {
		struct addrinfo *found;

		if (getaddrinfo(names->hosts[i].name, NULL, &hints, &found)) {
			example = example ?: names->hosts[i].name;
			unknown++;
			continue;
		}
		error = add_addresses(list, found);
		freeaddrinfo(found);
	}
	if (unknown)
		log_warning("can't find %zu of the hosts in \"allow\", such as %s; they are kept "
			    "out until a reload finds them",
			    unknown, example);
	return error;
}

static int by_address(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct in6_addr));
}

int allowlist_load(const char *text, struct allowlist **result, struct problem *problem)
{
	*result = NULL;
	if (!text)
		return 0;

	struct allowlist *list = calloc(1, sizeof(*list));
	struct hostlist names = {0};
	int error = list ? parse(text, &list->networks, &names, problem) : -ENOMEM;

	error = error ?: look_up(list, &names);
	hostlist_free(&names);
	if (error) {
		allowlist_free(list);
		return error == -ENOMEM ? problem_set(problem, error, "out of memory") : error;
	}
	if (list->host_count)
		qsort(list->hosts, list->host_count, sizeof(*list->hosts), by_address);
	*result = list;
	return 0;
}

void allowlist_free(struct allowlist *list)
{
	if (list)
		free(list->hosts);
	free(list);
}

bool allowlist_admits(const struct allowlist *list, const struct sockaddr *address)
{
	if (!list || address->sa_family == AF_UNIX)
		return true;
	if (address->sa_family != AF_INET && address->sa_family != AF_INET6)
		return false;

	struct in6_addr six = address_as_six(address);

	return networks_allow(&list->networks, address) ||
	       (list->host_count &&
		bsearch(&six, list->hosts, list->host_count, sizeof(six), by_address));
}

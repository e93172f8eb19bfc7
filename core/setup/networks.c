#include "core/setup/networks.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>

#include "core/setup/size.h"
#include "core/setup/text.h"

#define SEPARATORS ", \t"

static struct in6_addr mapped(struct in_addr four)
{
	struct in6_addr six = {.s6_addr = {[10] = 0xff, 0xff}};

	memcpy(&six.s6_addr[12], &four, sizeof(four));
	return six;
}

static bool parse_one(char *text, struct network *network)
{
	char *slash = strchr(text, '/');
	struct in_addr four;

	if (slash)
		*slash = '\0';
	bool is_four = inet_pton(AF_INET, text, &four) == 1;
	uint64_t width = is_four ? 32 : 128, bits = width;

	if (is_four)
		network->address = mapped(four);
	else if (inet_pton(AF_INET6, text, &network->address) != 1)
		return false;
	if (slash && number_parse(slash + 1, 0, width, &bits))
		return false;
	network->bits = (unsigned)(128 - width + bits);
	return true;
}

int networks_parse(const char *text, struct networks *list, struct problem *problem)
{
	list->count = 0;
	for (size_t length; *(text += strspn(text, SEPARATORS)); text += length) {
		char word[INET6_ADDRSTRLEN + 4];

		length = strcspn(text, SEPARATORS);
		if (list->count == NETWORKS_MAX)
			return problem_set(problem, -EINVAL,
					   "more than %d entries; join some into networks",
					   NETWORKS_MAX);
		snprintf(word, sizeof(word), "%.*s", (int)length, text);
		if (length >= sizeof(word) || !parse_one(word, &list->networks[list->count++]))
			return problem_set(problem, -EINVAL,
					   "\"%s\" is not an address; write one as 10.1.2.3, or a "
					   "network as 10.1.0.0/16",
					   text_excerpt(text, length).text);
	}
	return list->count ? 0 : problem_set(problem, -EINVAL, "no address; give one");
}

static bool holds(const struct network *network, const struct in6_addr *address)
{
	const uint8_t *ours = network->address.s6_addr, *theirs = address->s6_addr;
	unsigned whole = network->bits / 8, rest = network->bits % 8;

	return !memcmp(ours, theirs, whole) &&
	       (!rest || !((ours[whole] ^ theirs[whole]) >> (8 - rest)));
}

struct in6_addr address_as_six(const struct sockaddr *address)
{
	return address->sa_family == AF_INET
		       ? mapped(((const struct sockaddr_in *)address)->sin_addr)
		       : ((const struct sockaddr_in6 *)address)->sin6_addr;
}

bool networks_allow(const struct networks *list, const struct sockaddr *address)
{
	struct in6_addr six = address_as_six(address);

	for (size_t i = 0; i < list->count; i++)
		if (holds(&list->networks[i], &six))
			return true;
	return false;
}

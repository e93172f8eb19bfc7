#include "lwfs/client/placing.h"

#include <assert.h>
#include <ctype.h>
#include <strings.h>

#include "core/pages.h"
#include "lwfs/placement.h"
#include "lwfs/server_set.h"

#define PERIOD NS_PER_SECOND
#define FIRST_PATIENCE NS_PER_SECOND
#define PATIENCE (200 * NS_PER_MS)
#define ANSWER_MAX (SERVERS_MAX * (2 + HOST_NAME_SIZE + 8))

static_assert(SERVERS_MAX == SERVER_SET_MAX, "a set must hold any of a client's servers");

unsigned placing_pick(const struct placing *placing, const struct servers *servers, unsigned home)
{
	for (unsigned step = 0; placing->restricts && step < servers->count; step++) {
		unsigned server = servers_choice(servers, placing->first, step);

		if ((placing->allowed[server / 64] >> server % 64 & 1) &&
		    server_takes_work(servers, server))
			return server;
	}
	return servers_pick(servers, home);
}

/* One of the two may lack its domain. */
static bool is_same_host(const char *a, const char *b)
{
	size_t length = min(strlen(a), strlen(b));

	if (strncasecmp(a, b, length) != 0)
		return false;
	return a[length] == b[length] ||
	       (!isdigit((unsigned char)a[0]) && (a[length] == '.' || b[length] == '.'));
}

/* Both lists are likely in the same order, so the search starts where the last one ended. */
static size_t find_offered(const struct hostlist *hosts, const struct offer *offer, size_t *start)
{
	for (size_t step = 0; step < hosts->count; step++) {
		size_t index = (*start + step) % hosts->count;

		if (hosts->hosts[index].port == offer->port &&
		    is_same_host(hosts->hosts[index].name, offer->host))
			return *start = index;
	}
	return NO_SERVER;
}

/* The nodes of a job take turns at its own forwarders. */
static unsigned own_share(const struct server_set *own, const struct servers *servers,
			  unsigned home)
{
	unsigned turn = (servers->spread * servers->count + home) % server_set_count(own);
	unsigned server = 0;

	while (!server_set_has(own, server) || turn--)
		server++;
	return server;
}

static unsigned first_among(const struct server_set *set, const struct servers *servers,
			    unsigned origin)
{
	for (unsigned step = 0; step < servers->count; step++)
		if (server_set_has(set, servers_choice(servers, origin, step)))
			return servers_choice(servers, origin, step);
	return origin;
}

bool placing_take(struct placing *placing, struct wire answer, const struct servers *servers,
		  const struct hostlist *hosts, unsigned home, bool is_settled)
{
	struct server_set allowed = {0}, ailing = {0};
	bool are_own = false, is_new = false;

	for (size_t start = 0; wire_left(&answer);) {
		struct offer offer = {0};

		code_offer((struct codec){&answer, true}, &offer);
		if (answer.failed)
			return false;

		size_t server = find_offered(hosts, &offer, &start);

		server_set_add(&allowed, server);
		server_set_add(&ailing, offer.flags & OFFER_AILING ? server : NO_SERVER);
		are_own |= server != NO_SERVER && (offer.flags & OFFER_OWN);
	}

	bool offers_none = !server_set_count(&allowed);

	for (unsigned server = 0; offers_none && server < servers->count; server++)
		server_set_add(&allowed, server);
	for (size_t i = 0; i < ARRAY_SIZE(allowed.words); i++)
		is_new |=
			atomic_exchange(&placing->allowed[i], allowed.words[i]) != allowed.words[i];

	struct server_set healthy = allowed;
	unsigned former = placing->first;

	server_set_shun(&healthy, &ailing);
	if (is_new || !is_settled)
		placing->first = first_among(&healthy, servers,
					     are_own ? own_share(&allowed, servers, home) : home);
	placing->restricts = !offers_none || placing->first != home;
	return is_new || placing->first != former;
}

bool placing_renew(struct placing *placing, struct client *client, const struct hostlist *hosts,
		   unsigned home, bool is_settled)
{
	if (hosts->count < 2)
		return false;

	uint64_t due = placing->due, now = clock_now();

	if (now < due || !atomic_compare_exchange_strong(&placing->due, &due, now + PERIOD))
		return false;

	struct waiter waiter = waiter_for(due ? PATIENCE : FIRST_PATIENCE);
	const struct request request = {.op = OP_PLACEMENT, .length = ANSWER_MAX};
	struct reply reply = {.data = pages_alloc(ANSWER_MAX)};
	bool has_changed = reply.data && client_call(client, &request, &reply, &waiter) == 0 &&
			   placing_take(placing, wire_over(reply.data, reply.data_length),
					client->settings->servers, hosts, home, is_settled);

	pages_free(reply.data, ANSWER_MAX);
	return has_changed;
}

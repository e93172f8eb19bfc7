#include "lwfs/server/sharing/chair.h"

#include <uthash.h>
#include <utlist.h>

#include "lwfs/health.h"

#define CLAIM_LIFE (2 * NS_PER_SECOND)
#define SILENCE (5 * NS_PER_SECOND)
#define REVIEW_PERIOD (200 * NS_PER_MS)

/* A server that claims nothing gets this part of an equal share, to start with. */
#define TRICKLE 32

/* A server is slow if it takes so many times as long as its peers, and longer than these. */
#define SLOWNESS 5
static const uint64_t tolerated[SIGNS] = {
	[SIGN_PROBE] = 2 * NS_PER_MS,	   [SIGN_LOOKUP] = NS_PER_MS,
	[SIGN_SMALL_READ] = NS_PER_MS,	   [SIGN_SMALL_WRITE] = NS_PER_MS,
	[SIGN_LARGE_READ] = 4 * NS_PER_MS, [SIGN_LARGE_WRITE] = 4 * NS_PER_MS,
};

struct patient {
	uint64_t heard_at; /* 0 for never */
	struct checkup checkup;
	uint32_t ailments;
};

struct claimant {
	const struct patient *server;
	double wanted;
	uint64_t heard_at;
	struct claimant *next;
};

/* The claims on one limit. */
struct pool {
	uint64_t key;
	struct claimant *claimants;
	UT_hash_handle hh;
};

struct chair {
	pthread_mutex_t mutex;
	struct pool *pools;
	uint64_t reviewed_at;
	struct server_set ailing[SERVICES];
	struct patient servers[SERVICES][SERVER_SET_MAX];
};

static void code_claims(struct codec codec, struct claim *claims, uint32_t *count)
{
	code32(codec, count);
	if (*count > RULES_MAX) {
		codec.wire->failed = true;
		*count = 0;
	}
	for (struct claim *claim = claims; claim < claims + *count; claim++) {
		code64(codec, &claim->key);
		code64(codec, &claim->limit);
		code64(codec, &claim->rate);
		codec.wire->failed |= claim->limit > BANDWIDTH_MOST;
	}
}

void code_report(struct codec codec, struct report *report)
{
	code32(codec, &report->service);
	code32(codec, &report->index);
	codec.wire->failed |= report->service >= SERVICES || report->index >= SERVER_SET_MAX;
	for (int sign = 0; sign < SIGNS; sign++) {
		code64(codec, &report->checkup.lately[sign]);
		code64(codec, &report->checkup.usually[sign]);
	}
	code32(codec, &report->checkup.ailments);
	code_claims(codec, report->claims, &report->claim_count);
}

void code_verdict(struct codec codec, struct verdict *verdict)
{
	code64(codec, &verdict->digest);
	code32(codec, &verdict->ailments);
	code_server_set(codec, &verdict->ailing);
	code_claims(codec, verdict->claims, &verdict->claim_count);
}

struct chair *chair_create(void)
{
	struct chair *chair = calloc(1, sizeof(*chair));

	if (chair)
		pthread_mutex_init(&chair->mutex, NULL);
	return chair;
}

static void forget_claims(struct chair *chair, uint64_t before)
{
	struct pool *pool, *next;

	HASH_ITER(hh, chair->pools, pool, next) {
		for (struct claimant **link = &pool->claimants, *each; (each = *link);) {
			if (each->heard_at >= before) {
				link = &each->next;
				continue;
			}
			*link = each->next;
			free(each);
		}
		if (pool->claimants)
			continue;
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it can't follow the table's links */
		HASH_DEL(chair->pools, pool);
		free(pool);
	}
}

void chair_destroy(struct chair *chair)
{
	forget_claims(chair, UINT64_MAX);
	free(chair);
}

/* Returns NULL if there is no memory. */
static struct pool *file_claim(struct chair *chair, const struct patient *server,
			       const struct claim *claim, uint64_t now)
{
	struct claimant *claimant;
	struct pool *pool;

	HASH_FIND(hh, chair->pools, &claim->key, sizeof(claim->key), pool);
	if (!pool) {
		pool = calloc(1, sizeof(*pool));
		if (!pool)
			return NULL;
		pool->key = claim->key;
		HASH_ADD(hh, chair->pools, key, sizeof(pool->key), pool);
	}
	LL_SEARCH_SCALAR(pool->claimants, claimant, server, server);
	if (!claimant) {
		claimant = calloc(1, sizeof(*claimant));
		if (!claimant)
			return NULL;
		claimant->server = server;
		LL_PREPEND(pool->claimants, claimant);
	}
	claimant->wanted = (double)claim->rate;
	claimant->heard_at = now;
	return pool;
}

/* Those that want little get it all, and the others equal shares of the rest. */
static double share_of(const struct pool *pool, double total, double wanted)
{
	const struct claimant *each;
	unsigned count, content = 0;

	LL_COUNT(pool->claimants, each, count);

	double equal = total / max(count, 1U), level = equal;

	for (;;) {
		unsigned modest = 0;
		double taken = 0;

		LL_FOREACH(pool->claimants, each)
		{
			modest += each->wanted <= level;
			taken += each->wanted <= level ? each->wanted : 0;
		}
		if (modest == count)
			return wanted + equal - taken / max(count, 1U);
		if (modest <= content)
			return max(min(wanted, level), equal / TRICKLE);
		content = modest;
		level = (total - taken) / (count - modest);
	}
}

static bool is_heard(const struct patient *server, uint64_t now)
{
	return server->heard_at && now < server->heard_at + SILENCE;
}

static int by_length(const void *first, const void *second)
{
	const uint64_t *a = first, *b = second;

	return (*a > *b) - (*a < *b);
}

/* The median, or of two the lower; 0 if no server knows. */
static uint64_t norm_of(const struct patient *servers, enum sign sign, uint64_t now)
{
	uint64_t times[SERVER_SET_MAX];
	size_t count = 0;

	for (const struct patient *each = servers; each < servers + SERVER_SET_MAX; each++)
		if (is_heard(each, now) && each->checkup.usually[sign])
			times[count++] = each->checkup.usually[sign];
	qsort(times, count, sizeof(*times), by_length);
	return count ? times[(count - 1) / 2] : 0;
}

static void diagnose(struct patient *servers, uint64_t now, struct server_set *ailing)
{
	uint64_t norms[SIGNS];

	*ailing = (struct server_set){0};
	for (int sign = 0; sign < SIGNS; sign++)
		norms[sign] = norm_of(servers, sign, now);
	for (size_t i = 0; i < SERVER_SET_MAX; i++) {
		struct patient *server = &servers[i];

		if (!server->heard_at)
			continue;
		server->ailments =
			is_heard(server, now) ? server->checkup.ailments : AILMENT_SILENT;
		for (int sign = 0; sign < SIGNS; sign++) {
			uint64_t took = server->checkup.lately[sign];

			if (norms[sign] && took > tolerated[sign] && took / SLOWNESS > norms[sign])
				server->ailments |= AILMENT_SLOW;
		}
		if (server->ailments)
			server_set_add(ailing, i);
	}
}

static void review(struct chair *chair, uint64_t now)
{
	/* After a break, the silence was its own. */
	if (now > chair->reviewed_at + SILENCE / 2)
		for (int service = 0; service < SERVICES; service++)
			for (size_t i = 0; i < SERVER_SET_MAX; i++)
				if (is_heard(&chair->servers[service][i], chair->reviewed_at))
					chair->servers[service][i].heard_at = now;
	chair->reviewed_at = now;
	forget_claims(chair, now - min(now, CLAIM_LIFE));
	for (int service = 0; service < SERVICES; service++)
		diagnose(chair->servers[service], now, &chair->ailing[service]);
}

void chair_hear(struct chair *chair, const struct report *report, uint64_t now,
		struct verdict *verdict)
{
	struct patient *server = &chair->servers[report->service][report->index];

	LOCKED(&chair->mutex);
	bool is_back = !is_heard(server, now);

	server->heard_at = now;
	server->checkup = report->checkup;
	if (is_back || now >= chair->reviewed_at + REVIEW_PERIOD)
		review(chair, now);
	verdict->ailments = server->ailments;
	verdict->ailing = chair->ailing[report->service];
	verdict->claim_count = 0;
	for (uint32_t i = 0; i < report->claim_count; i++) {
		struct claim claim = report->claims[i];
		const struct pool *pool = file_claim(chair, server, &claim, now);

		if (!pool)
			continue;
		claim.rate = (uint64_t)share_of(pool, (double)claim.limit * CLAIM_SCALE,
						(double)claim.rate);
		verdict->claims[verdict->claim_count++] = claim;
	}
}

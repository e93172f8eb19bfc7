/*
 * The thread that speaks for a server. It reports to the chair, which is the first server in the
 * config that answers, and brings back shares of limits, the news of health, and rules that this
 * server has missed. It also calls its own server as a client would, to see how long that takes.
 */
#include <errno.h>
#include <semaphore.h>

#include "core/setup/log.h"
#include "lwfs/health.h"
#include "lwfs/server/sharing/internal.h"
#include "lwfs/server/sharing/peer.h"

#define TICK (100 * NS_PER_MS)
#define QUIET_PERIOD (450 * NS_PER_MS) /* between probes, and reports that claim nothing */
#define SCOUTING_PERIOD NS_PER_SECOND
#define PATIENCE (300 * NS_PER_MS)

/* A chair that was only late may still be dividing the limits, so shares stay for this long. */
#define INTERREGNUM (1500 * NS_PER_MS)
#define RULES_PATIENCE (2 * NS_PER_SECOND)
#define PROBES_FAILED_MOST 6

struct envoy {
	struct sharing *sharing;
	pthread_t thread;
	sem_t stop;

	/* Servers are numbered through both services. */
	unsigned self, chair, scouted;
	struct peer to_self, to_chair;
	uint64_t probed_at, reported_at, scouted_at;
	uint64_t shares_stay_until;
	unsigned probes_failed; /* in a row */
	uint32_t found;		/* the ailments that the last probe showed */

	struct report report;
	struct verdict verdict;
	uint8_t message[IO_MAX];
};

static struct peer peer_numbered(const struct sharing *sharing, unsigned number)
{
	const struct hostlist *first = &lwfs_service(sharing->config)->servers;
	const struct hostlist *second = &hadafs_service(sharing->config)->servers;

	return (struct peer){
		.host = number < first->count ? &first->hosts[number]
					      : &second->hosts[number - first->count],
		.key = &sharing->key,
	};
}

/* A server that can't be reached from itself, as behind some routers, is not ill for that. */
static void probe(struct envoy *envoy)
{
	struct wire wire = wire_over(envoy->message, IO_MAX);

	if (peer_reach(&envoy->to_self, PATIENCE))
		return;

	uint64_t start = clock_now();
	int error = peer_call(&envoy->to_self, OP_PROBE, &wire, PATIENCE);
	uint64_t now = clock_now();

	if (!error || error == -ETIMEDOUT)
		vitals_note(envoy->sharing->backend->vitals, SIGN_PROBE, now - start, now);
	envoy->probes_failed = error ? envoy->probes_failed + 1 : 0;
	if (!error)
		envoy->found = wire_get32(&wire);
	else if (envoy->probes_failed >= PROBES_FAILED_MOST)
		envoy->found = AILMENT_FAILING;
}

static void choose_chair(struct envoy *envoy, unsigned number)
{
	peer_hang_up(&envoy->to_chair);
	envoy->chair = number;
	envoy->to_chair = peer_numbered(envoy->sharing, number);
}

/* Tries one of the servers that come before the chair. */
static void scout(struct envoy *envoy)
{
	envoy->scouted = (envoy->scouted + 1) % envoy->chair;

	struct peer peer = peer_numbered(envoy->sharing, envoy->scouted);

	if (peer_reach(&peer, PATIENCE))
		return;
	choose_chair(envoy, envoy->scouted);
	envoy->to_chair = peer;
	envoy->shares_stay_until = 0;
}

static void swap_rules(struct envoy *envoy)
{
	struct wire wire = wire_over(envoy->message, IO_MAX);
	AUTO_RULES struct rules theirs = {0};

	sharing_put_rules(envoy->sharing, &wire);
	if (!peer_call(&envoy->to_chair, OP_RULES, &wire, RULES_PATIENCE) &&
	    !rules_get(&wire, &theirs))
		book_amend(&envoy->sharing->book, &theirs, false);
}

static int confer(struct envoy *envoy)
{
	struct wire wire = wire_over(envoy->message, IO_MAX);

	if (envoy->chair == envoy->self) {
		sharing_hear(envoy->sharing, &envoy->report, &envoy->verdict);
		return 0;
	}
	code_report((struct codec){&wire, false}, &envoy->report);

	int error = peer_call(&envoy->to_chair, OP_CONFER, &wire, PATIENCE);

	if (error)
		return error;
	code_verdict((struct codec){&wire, true}, &envoy->verdict);
	if (!wire_finished(&wire))
		return -EPROTO;
	if (envoy->verdict.digest != envoy->sharing->book.digest)
		swap_rules(envoy);
	return 0;
}

static void heed(struct sharing *sharing, const struct verdict *verdict)
{
	if (sharing->backend->avoid)
		sharing->backend->avoid(sharing->backend, &verdict->ailing);
	if (atomic_exchange(&sharing->ailments, verdict->ailments) != verdict->ailments)
		log_info("this server is %s", verdict->ailments
						      ? ailment_label(verdict->ailments).text
						      : "healthy again");

	LOCKED(&sharing->book.mutex);
	sharing->ailing = verdict->ailing;
}

/* It passes at once over servers that refuse, and over one that is silent in each round. */
static void report(struct envoy *envoy, uint64_t now)
{
	struct checkup *checkup = &envoy->report.checkup;

	vitals_read(envoy->sharing->backend->vitals, clock_now(), checkup);
	checkup->ailments |= envoy->found;
	while (confer(envoy)) {
		choose_chair(envoy, envoy->chair + 1);
		envoy->shares_stay_until = clock_now() + INTERREGNUM;
		if (clock_now() - now > PATIENCE)
			return;
	}
	envoy->reported_at = now;
	if (now >= envoy->shares_stay_until)
		throttle_grant(envoy->sharing->throttle, envoy->verdict.claims,
			       envoy->verdict.claim_count);
	heed(envoy->sharing, &envoy->verdict);
}

static void make_round(struct envoy *envoy)
{
	struct sharing *sharing = envoy->sharing;
	uint64_t now = clock_now();

	vitals_renew(sharing->backend->vitals);
	envoy->report.claim_count =
		(uint32_t)throttle_review(sharing->throttle, envoy->report.claims);
	if (envoy->report.claim_count || now - envoy->reported_at >= QUIET_PERIOD)
		report(envoy, now);
	if (now - envoy->probed_at >= QUIET_PERIOD) {
		probe(envoy);
		envoy->probed_at = clock_now();
	}
	if (envoy->chair && now - envoy->scouted_at >= SCOUTING_PERIOD) {
		scout(envoy);
		envoy->scouted_at = clock_now();
	}
}

static void *attend(void *argument)
{
	struct envoy *envoy = argument;
	struct timespec until;

	do {
		make_round(envoy);
		until = clock_timespec(clock_now() + TICK);
	} while (sem_clockwait(&envoy->stop, CLOCK_MONOTONIC, &until));
	peer_hang_up(&envoy->to_chair);
	peer_hang_up(&envoy->to_self);
	return NULL;
}

int sharing_start(struct sharing *sharing, struct problem *problem)
{
	size_t before =
		sharing->service == SERVICE_LWFS ? 0 : lwfs_service(sharing->config)->servers.count;
	struct envoy *envoy = calloc(1, sizeof(*envoy));

	if (!envoy)
		return problem_set(problem, -ENOMEM, "out of memory");
	envoy->sharing = sharing;
	envoy->self = (unsigned)before + sharing->index;
	envoy->to_self = peer_numbered(sharing, envoy->self);
	envoy->report.service = sharing->service;
	envoy->report.index = sharing->index;
	choose_chair(envoy, 0);
	sem_init(&envoy->stop, 0, 0);

	int error = -pthread_create(&envoy->thread, NULL, attend, envoy);

	if (error) {
		free(envoy);
		return problem_set(problem, error, "can't start: %s", strerror(-error));
	}
	sharing->envoy = envoy;
	return 0;
}

void sharing_stop(struct sharing *sharing)
{
	if (!sharing->envoy)
		return;
	sem_post(&sharing->envoy->stop);
	pthread_join(sharing->envoy->thread, NULL);
	free(sharing->envoy);
	sharing->envoy = NULL;
}

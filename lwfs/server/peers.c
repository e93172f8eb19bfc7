#include "lwfs/server/peers.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "core/setup/process.h"
#include "core/setup/resolve.h"
#include "lwfs/client/pulsing.h"

#define FENCE_LIMIT (120 * NS_PER_SECOND)
#define FENCE_RETRY_PAUSE NS_PER_SECOND

struct peer {
	atomic_bool is_being_asked; /* one worker at a time waits for one that may be silent */

	/* Under the mutex. */
	uint64_t silent_since; /* 0 if it answered when last asked */
	uint64_t asked_at;
	bool is_stopped; /* its machine refused the connection */
	bool wants_fence;
	pid_t fencer;
	uint64_t fence_began;
	uint64_t fenced_at; /* when the last fence that succeeded began */
};

struct peers {
	const struct service_config *service;
	uint64_t failover;
	unsigned self;
	pthread_mutex_t mutex;
	struct peer all[];
};

struct peers *peers_create(const struct config *config, const struct service_config *service,
			   unsigned self)
{
	struct peers *peers =
		calloc(1, sizeof(*peers) + service->servers.count * sizeof(struct peer));

	if (peers)
		*peers = (struct peers){service, config->cluster.failover * NS_PER_SECOND, self,
					PTHREAD_MUTEX_INITIALIZER};
	return peers;
}

void peers_free(struct peers *peers)
{
	free(peers);
}

static uint64_t asking_limit(const struct peers *peers)
{
	return peers->failover / 5;
}

static int end_tenancy(const struct peers *peers, size_t number, uint64_t key, struct echo *echo)
{
	struct pulse pulse = {.key = key, .flags = PULSE_END};
	struct address address;

	return host_resolve(&peers->service->servers.hosts[number], &address, NULL)
		       ?: pulse_once(&address, false, &pulse, echo, asking_limit(peers));
}

static bool is_known_silent(struct peers *peers, const struct peer *peer)
{
	LOCKED(&peers->mutex);
	return peer->silent_since && clock_now() - peer->asked_at < asking_limit(peers) / 2;
}

static void note_outcome(struct peers *peers, struct peer *peer, uint64_t start, int error)
{
	LOCKED(&peers->mutex);
	if (!error)
		peer->silent_since = peer->fenced_at = 0;
	else if (!peer->silent_since || start > peer->asked_at + peers->failover)
		peer->silent_since = start;
	peer->is_stopped = error == -ECONNREFUSED;
	peer->asked_at = clock_now();
}

/* A fence counts if it came after the client last heard from the peer. */
static int judge_silent(struct peers *peers, struct peer *peer, uint64_t client_silence)
{
	LOCKED(&peers->mutex);
	if (!peers->service->fence_command || peer->is_stopped ||
	    (peer->fenced_at && clock_now() - peer->fenced_at <= client_silence))
		return 0;
	if (!peer->fencer && peer->silent_since &&
	    peer->asked_at - peer->silent_since >= peers->failover / 2)
		peer->wants_fence = true;
	return -EAGAIN;
}

int peers_shun(struct peers *peers, const struct request *request)
{
	if (!peers || request->offset >= peers->service->servers.count ||
	    request->offset == peers->self)
		return -ENXIO;

	struct peer *peer = &peers->all[request->offset];

	if (!is_known_silent(peers, peer)) {
		uint64_t start = clock_now();
		struct echo echo;

		if (atomic_exchange(&peer->is_being_asked, true))
			return -EAGAIN;

		int error = end_tenancy(peers, request->offset, request->epoch, &echo);

		note_outcome(peers, peer, start, error);
		peer->is_being_asked = false;
		if (!error)
			return echo.flags & ECHO_RUNNING ? -EAGAIN : 0;
	}
	return judge_silent(peers, peer, request->length);
}

/* The host and the port are the command's arguments, and no part of its text. */
static void start_fence(struct peers *peers, struct peer *peer, const struct host *host)
{
	char port[8];

	snprintf(port, sizeof(port), "%u", host->port);

	const char *argv[] = {
		"/bin/sh", "-c", peers->service->fence_command, "fence_command", host->name,
		port,	   NULL};
	pid_t child = process_spawn(argv, STDERR_FILENO);

	peer->wants_fence = false;
	peer->fence_began = clock_now();
	peer->fencer = max(child, 0);
	if (child < 0)
		log_error("can't run fence_command: %s", strerror(-child));
	else
		log_warning("%s is silent; running fence_command", host_label(host).text);
}

static void await_fence(struct peer *peer, const struct host *host)
{
	int status = -1;

	if (clock_now() - peer->fence_began > FENCE_LIMIT)
		kill(-peer->fencer, SIGKILL);
	if (!waitpid(peer->fencer, &status, WNOHANG))
		return;
	peer->fencer = 0;
	if (status) {
		log_error("fence_command failed for %s; its clients wait until it succeeds, or "
			  "that server answers",
			  host_label(host).text);
		return;
	}
	peer->fenced_at = peer->fence_began;
	log_info("%s is fenced", host_label(host).text);
}

void peers_tidy(struct peers *peers)
{
	if (!peers || !peers->service->fence_command)
		return;

	LOCKED(&peers->mutex);
	for (size_t i = 0; i < peers->service->servers.count; i++) {
		const struct host *host = &peers->service->servers.hosts[i];
		struct peer *peer = &peers->all[i];

		peer->wants_fence &= peer->silent_since != 0;
		if (peer->fencer)
			await_fence(peer, host);
		else if (peer->wants_fence && clock_now() - peer->fence_began > FENCE_RETRY_PAUSE)
			start_fence(peers, peer, host);
	}
}

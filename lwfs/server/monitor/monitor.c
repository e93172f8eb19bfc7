/* Ledgers and taps, and the threads that drain and save them. */
#include <errno.h>
#include <utlist.h>

#include "lwfs/server/internal.h"
#include "lwfs/server/monitor/internal.h"

#define TAPS_MAX 16384
#define OVERFLOW_NODE "(other nodes)"

#define HARVEST_PERIOD (TIMELINE_FIRST_STEP * NS_PER_MS)
#define RATE_PERIOD (NS_PER_SECOND - HARVEST_PERIOD / 2)

/* A record is saved when its job has been quiet for a moment, but not much more often than this. */
#define QUIET_TIME (500 * NS_PER_MS)
#define SAVE_PERIOD (5 * NS_PER_SECOND)

/* So long after its last request, a job is still in `spillway top` and in /metrics. */
#define LINGER_TIME (60 * NS_PER_SECOND)

static struct ledger *open_ledger(struct monitor *monitor, struct account *account)
{
	struct ledger *ledger = account->ledger ? NULL : calloc(1, sizeof(*ledger));

	if (!ledger)
		return account->ledger;
	account_hold(&monitor->server->sessions.accounts, account);
	ledger->account = account;
	ledger->active_at = clock_now();
	record_text(ledger->job, sizeof(ledger->job), account->name.job);
	pthread_mutex_init(&ledger->mutex, NULL);
	DL_APPEND(monitor->ledgers, ledger);
	monitor->ledger_count++;
	return account->ledger = ledger;
}

static void close_ledger(struct monitor *monitor, struct ledger *ledger)
{
	struct tap *tap = ledger->taps;

	HASH_CLEAR(hh, ledger->taps);
	for (struct tap *next; tap; tap = next) {
		next = tap->hh.next;
		free(tap);
		monitor->tap_count--;
	}
	DL_DELETE(monitor->ledgers, ledger);
	monitor->ledger_count--;
	ledger->account->ledger = NULL;
	account_put(&monitor->server->sessions.accounts, ledger->account);
	job_record_free(ledger->unsaved);
	free(ledger);
}

static struct tap *find_tap(struct monitor *monitor, struct ledger *ledger, const char *node)
{
	struct tap *tap;
	char name[sizeof(tap->node)];

	record_text(name, sizeof(name), node);
	HASH_FIND_STR(ledger->taps, name, tap);
	if (!tap && ledger->taps && monitor->tap_count >= TAPS_MAX) {
		strcpy(name, OVERFLOW_NODE);
		HASH_FIND_STR(ledger->taps, name, tap);
	}
	if (tap || !(tap = calloc(1, sizeof(*tap))))
		return tap;
	tap->ledger = ledger;
	memcpy(tap->node, name, strlen(name));
	HASH_ADD_STR(ledger->taps, node, tap);
	monitor->tap_count++;
	return tap;
}

struct tap *monitor_tap(struct monitor *monitor, struct session *session, const char *node)
{
	if (session->tap)
		return session->tap;

	LOCKED(&monitor->mutex);
	struct ledger *ledger = open_ledger(monitor, session->account);

	if (ledger && !session->tap)
		session->tap = find_tap(monitor, ledger, node);
	return session->tap;
}

struct job_record *ledger_record(struct ledger *ledger)
{
	if (!ledger->unsaved)
		ledger->unsaved = job_record_new(ledger->account->name.uid, ledger->job);
	return ledger->unsaved;
}

static void drain(struct monitor *monitor, struct tap *tap, uint64_t time)
{
	struct ledger *ledger = tap->ledger;
	struct meter taken;

	meter_drain(&tap->live, &taken);
	meter_add(&monitor->totals, &taken);

	struct flow flow = flow_of(&taken);

	flow_add(&tap->traffic.total, &flow);
	flow_add(&monitor->traffic.total, &flow);
	ledger->active_at = clock_now();

	LOCKED(&ledger->mutex);
	if (ledger_record(ledger))
		record_add_served(ledger->unsaved, &taken, monitor->name, tap->node, time);
}

static void harvest_as_of(struct monitor *monitor, uint64_t time)
{
	for (struct ledger *ledger = monitor->ledgers; ledger; ledger = ledger->next)
		for (struct tap *tap = ledger->taps; tap; tap = tap->hh.next)
			if (tap->is_dirty && atomic_exchange(&tap->is_dirty, false))
				drain(monitor, tap, time);
}

void monitor_harvest(struct monitor *monitor)
{
	harvest_as_of(monitor, clock_wall() / NS_PER_MS);
}

static void set_rate(struct traffic *traffic, uint64_t elapsed)
{
	for (unsigned i = 0; i < FLOW_FIELDS; i++) {
		unsigned __int128 added = traffic->total.of[i] - traffic->counted.of[i];

		traffic->rate.of[i] = (uint64_t)((added * NS_PER_SECOND + elapsed / 2) / elapsed);
	}
	traffic->counted = traffic->total;
}

static void set_rates(struct monitor *monitor)
{
	uint64_t elapsed = clock_now() - monitor->rated_at;

	if (elapsed < RATE_PERIOD)
		return;
	monitor->rated_at += elapsed;
	set_rate(&monitor->traffic, elapsed);
	for (struct ledger *ledger = monitor->ledgers; ledger; ledger = ledger->next)
		for (struct tap *tap = ledger->taps; tap; tap = tap->hh.next)
			set_rate(&tap->traffic, elapsed);
}

static struct job_record *take_unsaved(struct ledger *ledger)
{
	LOCKED(&ledger->mutex);
	struct job_record *record = ledger->unsaved;

	ledger->unsaved = NULL;
	return record;
}

/* What can't be saved stays in memory for as long as its ledger does. */
static void save(struct monitor *monitor, struct ledger *ledger)
{
	AUTO_RECORD struct job_record *record = take_unsaved(ledger);

	if (!record)
		return;
	ledger->saved_at = clock_now();
	if (archive_add(&monitor->archive, record) == 0)
		return;
	monitor->failed_saves++;

	LOCKED(&ledger->mutex);
	if (ledger_record(ledger))
		record_merge(ledger->unsaved, record);
}

/* For walking the list under `archiving` alone, while others add to it. */
static struct ledger *next_ledger(struct monitor *monitor, struct ledger *ledger)
{
	LOCKED(&monitor->mutex);
	return ledger ? ledger->next : monitor->ledgers;
}

void monitor_save(struct monitor *monitor, uid_t uid, const char *job)
{
	{
		LOCKED(&monitor->mutex);
		monitor_harvest(monitor);
	}
	for (struct ledger *ledger = NULL; (ledger = next_ledger(monitor, ledger));)
		if (ledger_matches(ledger, uid, job))
			save(monitor, ledger);
}

static bool is_due(struct monitor *monitor, const struct ledger *ledger)
{
	LOCKED(&monitor->mutex);
	uint64_t now = clock_now();
	uint64_t period = now - ledger->active_at >= QUIET_TIME ? SAVE_PERIOD / 5 : SAVE_PERIOD;

	return !ledger->saved_at || now - ledger->saved_at >= period;
}

static bool has_ended(struct monitor *monitor, struct ledger *ledger)
{
	if (clock_now() - ledger->active_at < LINGER_TIME ||
	    account_is_shared(&monitor->server->sessions.accounts, ledger->account))
		return false;
	for (struct tap *tap = ledger->taps; tap; tap = tap->hh.next)
		if (tap->is_dirty)
			return false;
	return !ledger->unsaved || monitor->archive.is_failing;
}

static void keep_records(struct monitor *monitor)
{
	struct ledger *ledger = NULL, *next;

	LOCKED(&monitor->archiving);
	while ((ledger = next_ledger(monitor, ledger)))
		if (is_due(monitor, ledger))
			save(monitor, ledger);
	archive_tidy(&monitor->archive);

	pthread_mutex_lock(&monitor->mutex);
	DL_FOREACH_SAFE(monitor->ledgers, ledger, next) {
		if (has_ended(monitor, ledger))
			close_ledger(monitor, ledger);
	}
	pthread_mutex_unlock(&monitor->mutex);
}

/* Sleeps to the end of a slot of the timeline, and drains the taps into it. False at the stop. */
static bool finish_slot(struct monitor *monitor)
{
	uint64_t time = clock_wall() / NS_PER_MS;
	struct timespec until = clock_timespec(
		clock_now() + (TIMELINE_FIRST_STEP - time % TIMELINE_FIRST_STEP) * NS_PER_MS);

	LOCKED(&monitor->mutex);
	if (!monitor->is_stopping)
		pthread_cond_clockwait(&monitor->stopped, &monitor->mutex, CLOCK_MONOTONIC, &until);
	harvest_as_of(monitor, time);
	set_rates(monitor);
	pthread_cond_signal(&monitor->drained);
	return !monitor->is_stopping;
}

static void *keep_draining(void *monitor)
{
	while (finish_slot(monitor))
		;
	return NULL;
}

/* False at the stop. */
static bool await_drain(struct monitor *monitor)
{
	LOCKED(&monitor->mutex);
	if (!monitor->is_stopping)
		pthread_cond_wait(&monitor->drained, &monitor->mutex);
	return !monitor->is_stopping;
}

static void *keep_saving(void *monitor)
{
	while (await_drain(monitor))
		keep_records(monitor);
	return NULL;
}

static void stop_drainer(struct monitor *monitor)
{
	pthread_mutex_lock(&monitor->mutex);
	monitor->is_stopping = true;
	pthread_cond_signal(&monitor->stopped);
	pthread_mutex_unlock(&monitor->mutex);
	pthread_join(monitor->drainer, NULL);
}

static int start_threads(struct monitor *monitor)
{
	int error = pthread_create(&monitor->drainer, NULL, keep_draining, monitor);

	if (error)
		return -error;
	error = pthread_create(&monitor->saver, NULL, keep_saving, monitor);
	if (error)
		stop_drainer(monitor);
	return -error;
}

int monitor_start(struct server *server, const struct server_role *role, struct problem *problem)
{
	if (!role->config.cluster.monitoring)
		return 0;

	struct monitor *monitor = calloc(1, sizeof(*monitor));

	if (!monitor)
		return problem_set(problem, -ENOMEM, "out of memory");
	monitor->server = server;
	monitor->file_system = role->kind.section;
	monitor->rated_at = clock_now();
	snprintf(monitor->name, sizeof(monitor->name), "%s-%ld", role->kind.name, role->index);
	pthread_mutex_init(&monitor->archiving, NULL);
	pthread_mutex_init(&monitor->mutex, NULL);
	pthread_cond_init(&monitor->stopped, NULL);
	pthread_cond_init(&monitor->drained, NULL);
	json_object_seed(0);
	archive_open(&monitor->archive, role);

	int error = credential_of_self(&monitor->self) ?: start_threads(monitor);

	if (error) {
		free(monitor);
		return problem_set(problem, error, "can't start: %s", strerror(-error));
	}
	server->monitor = monitor;
	return 0;
}

void monitor_export(struct server *server, const struct server_role *role,
		    const struct service_config *service)
{
	struct monitor *monitor = server->monitor;

	if (monitor)
		monitor->exporter = exporter_start(role, service, monitor_write_metrics, monitor);
}

void monitor_stop(struct monitor *monitor)
{
	if (!monitor)
		return;
	exporter_stop(monitor->exporter);
	stop_drainer(monitor);
	pthread_join(monitor->saver, NULL);
	if (monitor->self.uid == 0)
		credential_assume(&monitor->self);
	monitor_save(monitor, ANY_USER, NULL);
	while (monitor->ledgers)
		close_ledger(monitor, monitor->ledgers);
	for (size_t i = 0; i < CLOSED_LABELS; i++)
		free(monitor->closed[i]);
	monitor->server->monitor = NULL;
	free(monitor);
}

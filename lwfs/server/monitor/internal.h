/*
 * Each account that has made a request has a *ledger*, with a *tap* for each node. Requests add to
 * their session's tap. The *drainer* empties the taps into totals and into the ledger's record,
 * and the *saver* merges that into the one on disk. They are two threads, because traffic is timed
 * as it is drained: a wait for the disk would show as a lull and then a peak.
 *
 * Mutexes are taken in this order: the monitor's `archiving`, its `mutex`, a ledger's.
 */
#pragma once

#include "core/setup/exporter.h"
#include "lwfs/record/flow.h"
#include "lwfs/server/monitor/archive.h"
#include "lwfs/server/monitor/monitor.h"

#define CLOSED_LABELS 8192

struct file_label {
	uint64_t token; /* once it is closed */
	uint64_t key;
	char name[];
};

struct traffic {
	struct flow total;
	struct flow counted; /* the total when `rate` was last set */
	struct flow rate;    /* for each second */
};

struct tap {
	struct meter live;
	atomic_bool is_dirty;
	struct ledger *ledger;
	char node[4 * NODE_NAME_SIZE];
	struct traffic traffic;
	UT_hash_handle hh;
};

struct ledger {
	struct account *account; /* held */
	char job[JOB_TEXT_SIZE];
	struct tap *taps;
	uint64_t active_at;
	uint64_t saved_at;
	struct ledger *prev, *next; /* one leaves the list only under `archiving` as well */

	pthread_mutex_t mutex;
	struct job_record *unsaved; /* NULL if there is nothing */
};

struct monitor {
	struct server *server;
	const char *file_system; /* "lwfs" */
	char name[48];		 /* "lwfsd-0" */
	struct credential self;
	struct exporter *exporter;
	struct file_label *_Atomic closed[CLOSED_LABELS]; /* by token */

	pthread_t drainer, saver;
	pthread_cond_t stopped, drained;
	bool is_stopping;

	pthread_mutex_t archiving;
	struct archive archive;
	_Atomic uint64_t failed_saves;

	pthread_mutex_t mutex;
	struct ledger *ledgers;
	unsigned ledger_count;
	unsigned tap_count;
	struct meter totals;
	struct traffic traffic;
	uint64_t rated_at;
};

/* The session's tap, which its first use ties to `node`. NULL if memory ran out. */
struct tap *monitor_tap(struct monitor *monitor, struct session *session, const char *node);

/* Whether it is of that user, or ANY_USER, and that job, or NULL. */
static inline bool ledger_matches(const struct ledger *ledger, uid_t uid, const char *job)
{
	return (uid == ANY_USER || uid == ledger->account->name.uid) &&
	       (!job || strcmp(job, ledger->job) == 0);
}

/* The record to add to, or NULL. The caller holds the ledger's mutex. */
struct job_record *ledger_record(struct ledger *ledger);

/* Drains every tap. The caller holds the monitor's mutex. */
void monitor_harvest(struct monitor *monitor);

/* Saves the records of the ledgers that match. The caller holds `archiving`. */
void monitor_save(struct monitor *monitor, uid_t uid, const char *job);

/* One line of a live view: the sum of the taps that have these names. */
struct row {
	uid_t uid;
	const char *job, *node; /* they last while the monitor's mutex is held */
	struct flow rate, total;
};

enum {
	BY_USER = 1 << 0,
	BY_JOB = 1 << 1,
	BY_NODE = 1 << 2,
};

/* The busiest come first. The caller holds the monitor's mutex, and frees the result. */
struct row *monitor_rows(struct monitor *monitor, unsigned by, uid_t uid, const char *job,
			 size_t *count);

exporter_writer monitor_write_metrics;

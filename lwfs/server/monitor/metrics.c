/* What lwfsd and hadafsd show at /metrics. docs/monitoring.md lists the series. */
#include "lwfs/health.h"
#include "lwfs/server/internal.h"
#include "lwfs/server/monitor/internal.h"
#include "lwfs/server/sharing/sharing.h"

/* Only so many jobs have series of their own, and so many pairs of a job and a node. */
#define LABELLED_MAX 100

static void write_totals(struct page *page, const struct meter *meter)
{
	page_family(page, "spillway_requests_total", "counter", "Requests that were run.");
	for (unsigned kind = 0; kind < KINDS; kind++)
		page_count(page, "", LABELS("kind", kind_names[kind]), meter->requests[kind]);
	page_single(page, "spillway_request_failures_total", "counter",
		    "Requests that met an I/O error, or a lack of space, memory or descriptors.",
		    meter->failures);
	page_single(page, "spillway_read_bytes_total", "counter", "Bytes read for clients.",
		    meter->bytes[READING]);
	page_single(page, "spillway_write_bytes_total", "counter", "Bytes written for clients.",
		    meter->bytes[WRITING]);
	page_family(page, "spillway_lent_bytes_total", "counter",
		    "Of those bytes, the ones that moved by a lent descriptor.");
	for (unsigned i = 0; i < DIRECTIONS; i++)
		page_count(page, "", LABELS("direction", direction_names[i]), meter->lent_bytes[i]);
}

static void write_sizes(struct page *page, const struct meter *meter)
{
	double limits[SIZE_CLASSES - 1];

	for (unsigned i = 0; i < ARRAY_SIZE(limits); i++)
		limits[i] = (double)(size_class_limit(i) - 1);
	page_family(page, "spillway_request_size_bytes", "histogram",
		    "Sizes of reads and writes as they reach the server.");
	for (unsigned i = 0; i < DIRECTIONS; i++)
		page_histogram(page, "direction", direction_names[i], limits, meter->sizes[i],
			       SIZE_CLASSES, (double)meter->sized_bytes[i]);
}

static void write_times(struct page *page, const char *name, const char *help,
			const struct times times[CLASSES])
{
	double limits[TIME_BUCKETS - 1];

	for (unsigned i = 0; i < ARRAY_SIZE(limits); i++)
		limits[i] = (double)time_bucket_limit(i) / NS_PER_SECOND;
	page_family(page, name, "histogram", help);
	for (unsigned i = 0; i < CLASSES; i++)
		page_histogram(page, "class", class_names[i], limits, times[i].buckets,
			       TIME_BUCKETS, (double)times[i].total_ns / NS_PER_SECOND);
}

static const struct {
	const char *name, *help;
	enum flow_field field;
	bool is_time;
} row_series[] = {
	{"read_bytes_total", "Bytes read", FLOW_READ_BYTES, false},
	{"write_bytes_total", "Bytes written", FLOW_WRITE_BYTES, false},
	{"metadata_ops_total", "Metadata requests", FLOW_METADATA_OPS, false},
	{"requests_total", "Timed requests", FLOW_TIMED, false},
	{"queue_wait_seconds_total", "Time that requests waited", FLOW_WAIT_NS, true},
	{"service_seconds_total", "Time that requests ran", FLOW_SERVICE_NS, true},
};

static void write_rows(struct page *page, struct monitor *monitor, bool by_node, uid_t uid)
{
	size_t count;
	AUTO_FREE struct row *rows = monitor_rows(
		monitor, BY_USER | BY_JOB | (by_node ? BY_NODE : 0), uid, NULL, &count);

	for (size_t k = 0; count && k < (by_node ? 3 : ARRAY_SIZE(row_series)); k++) {
		char name[64], help[128], user[12];

		snprintf(name, sizeof(name), "spillway_%s_%s", by_node ? "node" : "job",
			 row_series[k].name);
		snprintf(help, sizeof(help), "%s for each of the busiest jobs%s.",
			 row_series[k].help, by_node ? " and nodes" : "");
		page_family(page, name, "counter", help);
		for (const struct row *row = rows; row < rows + min(count, (size_t)LABELLED_MAX);
		     row++) {
			const char *const *labels = LABELS("job_id", row->job, "uid", user,
							   by_node ? "node" : NULL, row->node);
			uint64_t value = row->total.of[row_series[k].field];

			snprintf(user, sizeof(user), "%u", row->uid);
			if (row_series[k].is_time)
				page_real(page, "", labels, (double)value / NS_PER_SECOND);
			else
				page_count(page, "", labels, value);
		}
	}
}

static void write_sharing(struct page *page, const struct server *server)
{
	if (!server->sharing)
		return;
	page_single(page, "spillway_delayed_requests_total", "counter",
		    "Requests that were held back by a limit or by their job's share.",
		    throttle_delayed(server->throttle));
	page_family(page, "spillway_ailing", "gauge", "Whether the server has that ailment.");
	for (unsigned i = 0; i < AILMENT_KINDS; i++)
		page_count(page, "", LABELS("ailment", ailment_name(i)),
			   sharing_ailments(server->sharing) >> i & 1);
}

void monitor_write_metrics(struct page *page, const struct viewer *viewer, void *context)
{
	struct monitor *monitor = context;
	struct server_status status;

	sessions_count(&monitor->server->sessions, &status);
	page_single(page, "spillway_connections", "gauge", "Connections of clients.",
		    monitor->server->connection_count);
	page_single(page, "spillway_sessions", "gauge", "Sessions of clients.", status.sessions);
	page_single(page, "spillway_open_files", "gauge", "Files that clients have open.",
		    status.open_files);
	page_single(page, "spillway_record_save_failures_total", "counter",
		    "Times that a job's record could not be saved.", monitor->failed_saves);
	write_sharing(page, monitor->server);

	LOCKED(&monitor->mutex);
	monitor_harvest(monitor);
	page_single(page, "spillway_jobs", "gauge", "Jobs that have an account.",
		    monitor->ledger_count);
	write_totals(page, &monitor->totals);
	write_sizes(page, &monitor->totals);
	write_times(page, "spillway_queue_wait_seconds", "Time that requests waited to start.",
		    monitor->totals.wait);
	write_times(page, "spillway_service_seconds", "Time from a request's start to its reply.",
		    monitor->totals.service);
	if (!viewer->sees_all && (!viewer->is_known || viewer->uid == ANY_USER))
		return;
	write_rows(page, monitor, false, viewer->sees_all ? ANY_USER : viewer->uid);
	write_rows(page, monitor, true, viewer->sees_all ? ANY_USER : viewer->uid);
}

/* WATCH: what `spillway top` and `spillway report` ask. docs/monitoring.md has the JSON. */
#include <errno.h>

#include "core/setup/output.h"
#include "lwfs/server/monitor/internal.h"

#define ROWS_MAX 1000
#define RECORDS_MAX 200

/* What the answer needs around its list. */
#define ANSWER_MARGIN 1024

struct query {
	struct monitor *monitor;
	uid_t uid;
	const char *job;
	json_t *list;
	size_t room;
	bool is_cut;
};

/* Takes over `item`. Returns whether it fitted. */
static bool append(struct query *query, json_t *item, size_t most)
{
	size_t size = json_dumpb(item, NULL, 0, JSON_COMPACT) + 1;

	query->is_cut |= !item || size > query->room || json_array_size(query->list) == most;
	if (query->is_cut) {
		json_decref(item);
		return false;
	}
	query->room -= size;
	return json_array_append_new(query->list, item) == 0;
}

static json_t *flow_to_json(const struct flow *flow)
{
	json_t *list = json_array();

	for (unsigned i = 0; i < FLOW_FIELDS; i++)
		json_array_append_new(list, json_count(flow->of[i]));
	return list;
}

static json_t *row_to_json(const struct row *row)
{
	return json_pack("{s:I, s:s, s:s, s:o, s:o}", "uid", (json_int_t)row->uid, "job", row->job,
			 "node", row->node, "rate", flow_to_json(&row->rate), "total",
			 flow_to_json(&row->total));
}

static json_t *answer_top(struct query *query, const char *by)
{
	struct monitor *monitor = query->monitor;
	unsigned names = !strcmp(by, "job")    ? BY_USER | BY_JOB
			 : !strcmp(by, "user") ? BY_USER
			 : !strcmp(by, "node") ? BY_NODE
					       : 0;
	size_t count;

	LOCKED(&monitor->mutex);
	monitor_harvest(monitor);

	AUTO_FREE struct row *rows = monitor_rows(monitor, names, query->uid, query->job, &count);
	struct row all = {0, "", "", monitor->traffic.rate, monitor->traffic.total};

	for (size_t i = 0; i < count && append(query, row_to_json(&rows[i]), ROWS_MAX); i++)
		;
	return json_pack("{s:O, s:o}", "rows", query->list, "server", row_to_json(&all));
}

static json_t *answer_load(struct monitor *monitor)
{
	LOCKED(&monitor->mutex);
	const uint64_t *rate = monitor->traffic.rate.of;

	return json_pack("{s:o, s:o}", "bytes_per_second",
			 json_count(rate[FLOW_READ_BYTES] + rate[FLOW_WRITE_BYTES]),
			 "requests_per_second", json_count(rate[FLOW_TIMED]));
}

static bool take_record(struct job_record *record, void *context)
{
	struct query *query = context;

	if (!query->job) { /* a list of jobs has no use for these */
		ranking_clear(&record->files);
		ranking_clear(&record->processes);
		ranking_clear(&record->nodes);
	}

	bool has_room = append(query, record_to_json(record), RECORDS_MAX);

	job_record_free(record);
	return has_room;
}

static void take_unsaved(struct query *query, struct ledger *ledger)
{
	LOCKED(&ledger->mutex);
	if (ledger->unsaved && ledger_matches(ledger, query->uid, query->job))
		append(query, record_to_json(ledger->unsaved), RECORDS_MAX);
}

/* It saves first, so that what a user has once been shown outlives a crash. */
static json_t *answer_records(struct query *query)
{
	struct monitor *monitor = query->monitor;

	if (monitor->self.uid == 0 && credential_assume(&monitor->self))
		return NULL;

	LOCKED(&monitor->archiving);
	monitor_save(monitor, query->uid, query->job);
	pthread_mutex_lock(&monitor->mutex);
	for (struct ledger *ledger = monitor->ledgers; ledger; ledger = ledger->next)
		take_unsaved(query, ledger);
	pthread_mutex_unlock(&monitor->mutex);
	archive_read(&monitor->archive, query->uid, query->job, take_record, query);
	return json_pack("{s:O}", "records", query->list);
}

int monitor_answer(struct monitor *monitor, const struct session *session, struct call *call)
{
	const struct request *request = call->request;
	json_auto_t *given = json_loadb(request->data, request->data_length, 0, NULL);
	json_auto_t *list = json_array();
	json_auto_t *answer = NULL;
	struct query query = {monitor, .list = list, .room = request->length - ANSWER_MARGIN};
	json_int_t uid = call->is_administrator ? ANY_USER : session->credential.uid;
	const char *ask = "", *by = "";

	if (!monitor)
		return -EOPNOTSUPP;
	if (request->length < ANSWER_MARGIN ||
	    json_unpack(given, "{s:s, s?s, s?s, s?I}", "ask", &ask, "by", &by, "job", &query.job,
			"uid", &uid) ||
	    uid < 0 || uid > UINT32_MAX)
		return -EINVAL;
	if (!call->is_administrator && (uid != session->credential.uid || uid == ANY_USER))
		return -EPERM;
	query.uid = (uid_t)uid;
	if (strcmp(ask, "top") == 0)
		answer = answer_top(&query, by);
	else if (strcmp(ask, "load") == 0)
		answer = answer_load(monitor);
	else if (strcmp(ask, "records") == 0)
		answer = answer_records(&query);
	else
		return -EINVAL;
	json_object_set_new(answer, "cut", json_boolean(query.is_cut));
	json_object_set_new(answer, "all_users", json_boolean(call->is_administrator));

	size_t size = json_dumpb(answer, call->payload->memory, request->length, JSON_COMPACT);

	if (!size || size > request->length)
		return -ENOMEM;
	payload_filled(call->payload, size);
	return 0;
}

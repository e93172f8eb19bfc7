/* Taps, summed by user, job or node. */
#include "lwfs/server/monitor/internal.h"

static int by_names(const void *a, const void *b)
{
	const struct row *first = a, *second = b;

	if (first->uid != second->uid)
		return first->uid < second->uid ? -1 : 1;
	return strcmp(first->job, second->job) ?: strcmp(first->node, second->node);
}

static int busiest_first(const void *a, const void *b)
{
	const struct row *first = a, *second = b;

	if (flow_weight(&first->rate) != flow_weight(&second->rate))
		return flow_weight(&first->rate) < flow_weight(&second->rate) ? 1 : -1;
	if (flow_weight(&first->total) != flow_weight(&second->total))
		return flow_weight(&first->total) < flow_weight(&second->total) ? 1 : -1;
	return by_names(a, b);
}

static size_t fold(struct row *rows, size_t count)
{
	size_t kept = 0;

	qsort(rows, count, sizeof(*rows), by_names);
	for (size_t i = 0; i < count; i++) {
		if (!kept || by_names(&rows[kept - 1], &rows[i])) {
			rows[kept++] = rows[i];
			continue;
		}
		flow_add(&rows[kept - 1].rate, &rows[i].rate);
		flow_add(&rows[kept - 1].total, &rows[i].total);
	}
	qsort(rows, kept, sizeof(*rows), busiest_first);
	return kept;
}

struct row *monitor_rows(struct monitor *monitor, unsigned by, uid_t uid, const char *job,
			 size_t *count)
{
	struct row *rows = calloc(monitor->tap_count + 1, sizeof(*rows));

	*count = 0;
	if (!rows)
		return NULL;
	for (struct ledger *ledger = monitor->ledgers; ledger; ledger = ledger->next) {
		if (!ledger_matches(ledger, uid, job))
			continue;
		for (struct tap *tap = ledger->taps; tap; tap = tap->hh.next)
			if (flow_weight(&tap->traffic.total))
				rows[(*count)++] = (struct row){
					.uid = by & BY_USER ? ledger->account->name.uid : 0,
					.job = by & BY_JOB ? ledger->job : "",
					.node = by & BY_NODE ? tap->node : "",
					.rate = tap->traffic.rate,
					.total = tap->traffic.total,
				};
	}
	*count = fold(rows, *count);
	return rows;
}

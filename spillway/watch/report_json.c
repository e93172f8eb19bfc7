/* A report for programs. spillway(1) has the fields. */
#include "core/setup/output.h"
#include "spillway/history.h"
#include "spillway/watch/report.h"

static json_t *seconds(uint64_t ns)
{
	return json_real((double)ns / NS_PER_SECOND);
}

static json_t *both_ways(uint64_t read, uint64_t written)
{
	return json_pack("{s:o, s:o}", "read_bytes", json_count(read), "write_bytes",
			 json_count(written));
}

static json_t *list_of(const uint64_t *counts, size_t count, size_t stride)
{
	json_t *list = json_array();

	for (size_t i = 0; i < count; i++)
		json_array_append_new(list, json_count(counts[i * stride]));
	return list;
}

static json_t *describe_pattern(const struct pattern *pattern, enum direction direction)
{
	if (pattern->layout == LAYOUT_NONE)
		return json_null();
	return json_pack("{s:s, s:b, s:b, s:f, s:f, s:o, s:o, s:o}", "layout",
			 layout_name(pattern->layout, direction), "sequential",
			 pattern_is_sequential(pattern), "small", pattern_is_small(pattern),
			 "sequential_share", pattern->sequential_share, "small_share",
			 pattern->small_share, "calls", json_count(pattern->calls), "processes",
			 json_count(pattern->processes), "files", json_count(pattern->files));
}

static json_t *describe_ways(const struct pattern *read, const struct pattern *write)
{
	json_t *ways = json_object();

	for (unsigned way = 0; way < WAYS; way++) {
		if (!read->bytes_by_way[way] && !write->bytes_by_way[way])
			continue;

		json_t *entry = both_ways(read->bytes_by_way[way], write->bytes_by_way[way]);

		json_object_set_new(entry, "reads", json_count(read->calls_by_way[way]));
		json_object_set_new(entry, "writes", json_count(write->calls_by_way[way]));
		json_object_set_new(ways, way_keys[way], entry);
	}
	return ways;
}

static json_t *describe_sizes(const struct pattern *read, const struct pattern *write)
{
	json_t *sizes = json_array();

	for (unsigned i = 0; i < SIZE_CLASSES; i++)
		json_array_append_new(
			sizes, json_pack("{s:o, s:o, s:o}", "under",
					 i + 1 < SIZE_CLASSES ? json_count(size_class_limit(i))
							      : json_null(),
					 "reads", json_count(read->calls_by_size[i]), "writes",
					 json_count(write->calls_by_size[i])));
	return sizes;
}

static json_t *describe_times(const struct times *times)
{
	return json_pack("{s:o, s:o, s:o, s:o, s:o}", "total", seconds(times->total_ns), "mean",
			 seconds(times_mean(times)), "median", seconds(times_quantile(times, 0.5)),
			 "p99", seconds(times_quantile(times, 0.99)), "histogram",
			 list_of(times->buckets, TIME_BUCKETS, 1));
}

static json_t *describe_served(const struct meter *meter)
{
	json_t *served = both_ways(meter->bytes[READING], meter->bytes[WRITING]);
	json_t *requests = json_object(), *latency = json_object();

	for (unsigned kind = 0; kind < KINDS; kind++)
		json_object_set_new(requests, kind_names[kind], json_count(meter->requests[kind]));
	for (unsigned i = 0; i < CLASSES; i++)
		json_object_set_new(latency, class_names[i],
				    json_pack("{s:o, s:o}", "wait", describe_times(&meter->wait[i]),
					      "service", describe_times(&meter->service[i])));
	json_object_update_new(
		served, json_pack("{s:o, s:o, s:o, s:o}", "lent",
				  both_ways(meter->lent_bytes[READING], meter->lent_bytes[WRITING]),
				  "failures", json_count(meter->failures), "requests", requests,
				  "latency", latency));
	return served;
}

static json_t *describe_timeline(const struct timeline *timeline)
{
	const uint64_t *first = (const uint64_t *)timeline->slots;

	return json_pack("{s:f, s:f, s:o, s:o, s:o}", "start", (double)timeline->start / 1000,
			 "step", (double)timeline->step / 1000, "read_bytes",
			 list_of(first + SERIES_READ, timeline->count, SERIES_COUNT), "write_bytes",
			 list_of(first + SERIES_WRITE, timeline->count, SERIES_COUNT),
			 "metadata_ops",
			 list_of(first + SERIES_METADATA, timeline->count, SERIES_COUNT));
}

static json_t *describe_ranking(const struct report *report, const struct ranking *ranking)
{
	json_t *list = json_array();

	for (const struct ranked *entry = ranking->entries;
	     entry < ranking->entries + ranking->count; entry++) {
		json_t *item = both_ways(entry->bytes[READING], entry->bytes[WRITING]);

		if (ranking == &report->record->files) {
			json_object_set_new(item, "path",
					    json_text(report_path(report, entry).text));
			json_object_set_new(item, "processes", json_string(report_sharers(entry)));
		} else {
			json_object_set_new(item, "name", json_text(entry->name ?: ""));
		}
		json_array_append_new(list, item);
	}
	return list;
}

json_t *report_as_json(const struct report *report)
{
	const struct job_record *record = report->record;
	const struct findings *findings = &report->findings;
	const struct pattern *read = &findings->patterns[READING];
	const struct pattern *write = &findings->patterns[WRITING];
	json_t *object = json_pack("{s:i}", "version", REPORT_VERSION);
	json_t *advice = json_array();

	for (unsigned i = 0; i < findings->advice_count; i++)
		json_array_append_new(advice, json_sprintf("%s: %s", findings->advice[i].seen,
							   findings->advice[i].step));
	json_object_update_new(object, history_summary(record));
	json_object_set(object, "users", report->users);
	json_object_set(object, "missing_servers", report->missing);
	json_object_set_new(object, "pattern",
			    json_pack("{s:o, s:o, s:b}", "read", describe_pattern(read, READING),
				      "write", describe_pattern(write, WRITING), "metadata_heavy",
				      findings->is_metadata_heavy));
	json_object_set_new(object, "advice", advice);
	json_object_set_new(object, "ways", describe_ways(read, write));
	json_object_set_new(object, "sizes", describe_sizes(read, write));
	json_object_set_new(object, "files", describe_ranking(report, &record->files));
	json_object_set_new(object, "by_node", describe_ranking(report, &record->nodes));
	json_object_set_new(object, "by_server", describe_ranking(report, &record->servers));
	json_object_set_new(object, "served", describe_served(&record->served));
	json_object_set_new(object, "timeline", describe_timeline(&record->timeline));
	return object;
}

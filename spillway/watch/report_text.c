/* A report for a terminal, 80 columns wide. */
#include "core/setup/output.h"
#include "core/setup/size.h"
#include "spillway/watch/report.h"

#define WIDTH 80
#define SPARK_WIDTH 48
#define RANKED_SHOWN 8

static void heading(const char *text)
{
	printf("\n%s\n", text);
}

static void print_totals(const struct report *report)
{
	const struct job_record *record = report->record;
	const char *program = record_program(record);
	uint64_t nodes = sketch_count(&record->all_nodes);

	print_line("Job %s of %s%s%s", job_word(record->job), report_names(report->users).text,
		   program[0] ? ", running " : "", program);
	print_line("From %s, for %s, on %s node%s", date_word(record->timeline.start).text,
		   span_word(report_span(report)).text, count_word(nodes).text,
		   nodes == 1 ? "" : "s");
	if (json_array_size(report->missing))
		print_line("Incomplete: no answer from %s", report_names(report->missing).text);
	putchar('\n');
	print_line("  Read      %10s   %s", size_label(record_bytes(record, READING)).text,
		   report_habit(report, READING).text);
	print_line("  Written   %10s   %s", size_label(record_bytes(record, WRITING)).text,
		   report_habit(report, WRITING).text);
	print_line("  Metadata  %10s   operations%s",
		   count_word(meter_metadata_ops(&record->served)).text,
		   report->findings.is_metadata_heavy ? ", metadata-heavy" : "");
}

static void print_advice(const struct findings *findings)
{
	heading("Advice");
	if (!findings->advice_count)
		puts("  Nothing in this job's I/O calls for a change.");
	for (unsigned i = 0; i < findings->advice_count; i++) {
		struct path line =
			path_format("%s: %s", findings->advice[i].seen, findings->advice[i].step);

		for (const char *rest = line.text; *rest; rest += strspn(rest, " ")) {
			const char *end =
				strlen(rest) > WIDTH - 4 ? memrchr(rest, ' ', WIDTH - 3) : NULL;
			int length = (int)(end ? (size_t)(end - rest) : strlen(rest));

			printf("  %c %.*s\n", rest == line.text ? '*' : ' ', length, rest);
			rest += length;
		}
	}
}

static void print_timeline(struct timeline timeline)
{
	static const char *const names[] = {"read", "write", "metadata"};
	static const char *const blocks[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
	static const char *const marks[] = {" ", ".", ":", "-", "=", "+", "*", "#", "@"};

	while (timeline.count > SPARK_WIDTH)
		timeline_coarsen(&timeline);
	if (!timeline.count)
		return;
	printf("\nTimeline at the servers, in steps of %s\n",
	       span_word(timeline.step * NS_PER_MS).text);
	for (unsigned series = 0; series < SERIES_COUNT; series++) {
		uint64_t most = 0;

		for (unsigned i = 0; i < timeline.count; i++)
			most = max(most, timeline.slots[i][series]);
		if (!most)
			continue;
		printf("  %-8s |", names[series]);
		for (unsigned i = 0; i < timeline.count; i++) {
			uint64_t amount = timeline.slots[i][series];

			fputs((MB_CUR_MAX > 1
				       ? blocks
				       : marks)[amount ? 1 + (int)(7 * share_of(amount, most)) : 0],
			      stdout);
		}
		most = most * 1000 / timeline.step;
		printf("| peak %s/s\n",
		       series == SERIES_METADATA ? count_word(most).text : size_label(most).text);
	}
}

static void print_calls(const struct pattern patterns[DIRECTIONS])
{
	if (!patterns[READING].calls && !patterns[WRITING].calls)
		return;
	printf("\n%-22s %12s %10s %12s %10s\n", "Ways in", "READS", "READ", "WRITES", "WRITTEN");
	for (unsigned way = 0; way < WAYS; way++)
		if (patterns[READING].bytes_by_way[way] || patterns[WRITING].bytes_by_way[way])
			printf("  %-20s %12s %10s %12s %10s\n", way_names[way],
			       count_word(patterns[READING].calls_by_way[way]).text,
			       size_label(patterns[READING].bytes_by_way[way]).text,
			       count_word(patterns[WRITING].calls_by_way[way]).text,
			       size_label(patterns[WRITING].bytes_by_way[way]).text);
	printf("\n%-13s", "Sizes");
	for (unsigned i = 0; i < SIZE_CLASSES; i++)
		printf(" %6s", size_class_word(i).text);
	for (unsigned direction = 0; direction < DIRECTIONS; direction++) {
		const struct pattern *pattern = &patterns[direction];

		if (!pattern->calls)
			continue;
		printf("\n  %-11s", direction_names[direction]);
		for (unsigned i = 0; i < SIZE_CLASSES; i++) {
			double share = share_of(pattern->calls_by_size[i], pattern->calls);

			printf(" %6s", share > 0 ? share_word(share).text : "-");
		}
	}
	putchar('\n');
}

static void print_requests(const struct meter *meter)
{
	printf("\n%-14s %12s %10s %10s %10s %10s\n", "At the servers", "REQUESTS", "MEAN WAIT",
	       "99% WAIT", "MEAN RUN", "99% RUN");
	for (unsigned i = 0; i < CLASSES; i++)
		if (times_count(&meter->service[i]))
			printf("  %-12s %12s %10s %10s %10s %10s\n", class_names[i],
			       count_word(times_count(&meter->service[i])).text,
			       span_word(times_mean(&meter->wait[i])).text,
			       span_word(times_quantile(&meter->wait[i], 0.99)).text,
			       span_word(times_mean(&meter->service[i])).text,
			       span_word(times_quantile(&meter->service[i], 0.99)).text);
	for (unsigned kind = KIND_STAT; kind < KINDS; kind++)
		if (meter->requests[kind])
			printf("    %-10s %12s\n", kind_names[kind],
			       count_word(meter->requests[kind]).text);
	if (sum_of(meter->lent_bytes, DIRECTIONS))
		printf("  %s moved by lent descriptors, with no request.\n",
		       size_label(sum_of(meter->lent_bytes, DIRECTIONS)).text);
}

static void print_files(const struct report *report)
{
	const struct ranking *files = &report->record->files;

	if (files->count)
		printf("\nBusiest files\n  %10s %10s  %-9s  PATH\n", "READ", "WRITTEN",
		       "PROCESSES");
	for (unsigned i = 0; i < min(files->count, (unsigned)REPORT_FILES); i++)
		print_line("  %10s %10s  %-9s  %s",
			   size_label(files->entries[i].bytes[READING]).text,
			   size_label(files->entries[i].bytes[WRITING]).text,
			   report_sharers(&files->entries[i]),
			   report_path(report, &files->entries[i]).text);
}

static void print_places(const char *title, const struct ranking *ranking)
{
	if (ranking->count)
		heading(title);
	for (unsigned i = 0; i < min(ranking->count, (unsigned)RANKED_SHOWN); i++)
		print_line("  %10s %10s  %s", size_label(ranking->entries[i].bytes[READING]).text,
			   size_label(ranking->entries[i].bytes[WRITING]).text,
			   node_word(ranking->entries[i].name));
}

void report_as_text(const struct report *report)
{
	print_totals(report);
	print_advice(&report->findings);
	print_timeline(report->record->timeline);
	print_calls(report->findings.patterns);
	print_requests(&report->record->served);
	print_files(report);
	print_places("Busiest nodes", &report->record->nodes);
	print_places("Busiest servers", &report->record->servers);
}

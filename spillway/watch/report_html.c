/* A report as one page. It has no script and loads nothing, and its policy forbids both. */
#include "core/setup/size.h"
#include "core/setup/text.h"
#include "spillway/watch/plot.h"
#include "spillway/watch/report.h"

#define PLACES_SHOWN 8

static const char head[] =
	"<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
	"<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
	"<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
	"style-src 'unsafe-inline'\">\n";

static const char style[] =
	"<style>\n"
	":root{color-scheme:light dark;--page:#f4f6f8;--card:#fff;--ink:#17212b;--soft:#5d6b79;"
	"--line:#e1e6eb;--read:#1f77c8;--write:#e8792b;--meta:#7b61c4;--wait:#94a3b4;"
	"--run:#2a9d8f;--note:#fff7e6;--edge:#e9b44c}\n"
	"@media(prefers-color-scheme:dark){:root{--page:#11161c;--card:#1a222b;--ink:#e6ecf2;"
	"--soft:#97a6b5;--line:#2c3743;--read:#58a6f0;--write:#f59a55;--meta:#a48fe6;"
	"--wait:#75859a;--run:#4cc3b4;--note:#2b2617}}\n"
	"*{box-sizing:border-box}\n"
	"body{margin:0 auto;max-width:1120px;padding:28px 24px;background:var(--page);"
	"color:var(--ink);font:15px/1.45 system-ui,sans-serif}\n"
	"h1{margin:0;font-size:26px;overflow-wrap:anywhere}\n"
	"h2{margin:0 0 10px;font-size:15px;display:flex;gap:14px;align-items:baseline}\n"
	"h2 span{font-size:13px;font-weight:400;color:var(--soft);white-space:nowrap}\n"
	"h2 span:first-of-type{margin-left:auto}\n"
	"i{display:inline-block;width:10px;height:10px;border-radius:2px;margin-right:5px;"
	"background:var(--own)}\n"
	"p{margin:0}header p,small,footer,th{color:var(--soft)}\n"
	"small{display:block;font-size:13px}footer{margin-top:16px;font-size:13px}\n"
	".row{display:grid;gap:14px;margin-top:14px;"
	"grid-template-columns:repeat(auto-fit,minmax(min(100%,var(--least,420px)),1fr))}\n"
	".tiles{--least:220px}.tiles b{display:block;font-size:26px;line-height:1.3}\n"
	"section{background:var(--card);border:1px solid var(--line);border-radius:10px;"
	"padding:14px 18px;min-width:0;break-inside:avoid}\n"
	".advice{background:var(--note);border-color:var(--edge)}\n"
	"ul{margin:0;padding-left:20px}li+li{margin-top:4px}\n"
	"table{width:100%;border-collapse:collapse;font-size:13px;"
	"font-variant-numeric:tabular-nums}\n"
	"th,td{padding:4px 0 4px 14px;text-align:right;white-space:nowrap}th{font-weight:400}\n"
	"td{border-top:1px solid var(--line)}\n"
	"th:first-child,td:first-child{padding-left:0;text-align:left;white-space:normal;"
	"overflow-wrap:anywhere}\n"
	".bar{width:22%}.bar div{display:flex}.bar i{margin:0;border-radius:0;height:9px}\n"
	".read{--own:var(--read)}.write{--own:var(--write)}.meta{--own:var(--meta)}"
	".wait{--own:var(--wait)}.run{--own:var(--run)}\n"
	"svg{display:block;width:100%}svg text{fill:var(--soft);font-size:12px}\n"
	"rect{fill:var(--own)}.grid{stroke:var(--line)}.axis{stroke:var(--soft)}\n"
	".area{fill:var(--own);fill-opacity:.3;stroke:var(--own);stroke-width:1.5;"
	"stroke-linejoin:round}\n"
	".tip{fill:var(--ink);opacity:0}.tip:hover{opacity:.08}svg+table{margin-top:8px}\n"
	"</style>\n";

/* Everything that a user could have chosen goes through here. */
static void put_text(FILE *out, const char *text)
{
	char escaped[TEXT_ESCAPE_GROWTH * sizeof(struct path)];

	text_escape(escaped, sizeof(escaped), text);
	for (const char *at = escaped; *at; at++) {
		if (strchr("<>&\"'", *at))
			fprintf(out, "&#%d;", *at);
		else
			fputc(*at, out);
	}
}

#define KEY(class, name) "<span><i class=\"" class "\"></i>" name "</span>"
#define READ_AND_WRITE KEY("read", "read") KEY("write", "write")

static void put_header(FILE *out, const struct report *report)
{
	const struct job_record *record = report->record;
	uint64_t nodes = sketch_count(&record->all_nodes);

	fprintf(out, "%s<title>I/O of job ", head);
	put_text(out, job_word(record->job));
	fprintf(out, "</title>\n%s</head>\n<body>\n<header><h1>I/O of job ", style);
	put_text(out, job_word(record->job));
	fputs("</h1>\n<p>", out);
	put_text(out, record_program(record));
	fputs(record_program(record)[0] ? " &middot; " : "", out);
	put_text(out, report_names(report->users).text);
	fprintf(out, " &middot; %s node%s &middot; from %s, for %s</p></header>\n",
		count_word(nodes).text, nodes == 1 ? "" : "s",
		date_word(record->timeline.start).text, span_word(report_span(report)).text);
	if (!json_array_size(report->missing))
		return;
	fputs("<div class=\"row\"><section class=\"advice\"><b>Incomplete:</b> no answer from ",
	      out);
	put_text(out, report_names(report->missing).text);
	fputs(".</section></div>\n", out);
}

static void put_tiles(FILE *out, const struct report *report)
{
	const struct job_record *record = report->record;
	uint64_t bytes = sum_of(record->served.bytes, DIRECTIONS);

	fputs("<div class=\"row tiles\">\n", out);
	for (unsigned direction = 0; direction < DIRECTIONS; direction++)
		fprintf(out,
			"<section><small><i class=\"%s\"></i>%s</small><b>%s</b><small>%s</small>"
			"</section>\n",
			direction_names[direction], direction == READING ? "Read" : "Written",
			size_label(record_bytes(record, direction)).text,
			report_habit(report, direction).text);
	fprintf(out,
		"<section><small><i class=\"meta\"></i>Metadata</small><b>%s</b>"
		"<small>operations%s</small></section>\n",
		count_word(meter_metadata_ops(&record->served)).text,
		report->findings.is_metadata_heavy ? ", metadata-heavy" : "");
	fprintf(out,
		"<section><small>Peak</small><b>%s/s</b><small>%s/s on average</small></section>\n"
		"</div>\n",
		size_label(timeline_peak(&record->timeline)).text,
		size_label(bytes * 1000 / (report_span(report) / NS_PER_MS ?: 1)).text);
}

static void put_advice(FILE *out, const struct findings *findings)
{
	if (!findings->advice_count) {
		fputs("<div class=\"row\"><section><h2>Advice</h2><p>Nothing in this job's I/O "
		      "calls "
		      "for a change.</p></section></div>\n",
		      out);
		return;
	}
	fputs("<div class=\"row\"><section class=\"advice\"><h2>Advice</h2><ul>\n", out);
	for (unsigned i = 0; i < findings->advice_count; i++) {
		fputs("<li><b>", out);
		put_text(out, findings->advice[i].seen);
		fputs(":</b> ", out);
		put_text(out, findings->advice[i].step);
		fputs("</li>\n", out);
	}
	fputs("</ul></section></div>\n", out);
}

static void put_sizes(FILE *out, const struct pattern patterns[DIRECTIONS])
{
	struct bars bars = {
		"Sizes of calls", SIZE_CLASSES, .classes = {"read", "write"},
		.counts = {patterns[READING].calls_by_size, patterns[WRITING].calls_by_size}};

	for (unsigned i = 0; i < SIZE_CLASSES; i++)
		bars.labels[i] = size_class_word(i);
	fputs("<section><h2>The program's calls" READ_AND_WRITE "</h2>\n", out);
	plot_bars(out, &bars);
	fputs("<table><tr><th></th><th>calls</th><th>in order</th><th>under 8 KiB</th>"
	      "<th>processes</th><th>files</th></tr>\n",
	      out);
	for (unsigned direction = 0; direction < DIRECTIONS; direction++) {
		const struct pattern *pattern = &patterns[direction];

		if (pattern->calls)
			fprintf(out,
				"<tr><td>%s</td><td>%s</td><td>%s</td><td>%s</td><td>%s</"
				"td><td>%s</td>"
				"</tr>\n",
				direction_names[direction], count_word(pattern->calls).text,
				share_word(pattern->sequential_share).text,
				share_word(pattern->small_share).text,
				count_word(pattern->processes).text,
				count_word(pattern->files).text);
	}
	fputs("</table></section>\n", out);
}

static void put_latency(FILE *out, const struct meter *meter)
{
	uint64_t wait[TIME_BUCKETS] = {0}, service[TIME_BUCKETS] = {0};
	struct bars bars = {"Times of requests", 8, .classes = {"wait", "run"},
			    .counts = {wait, service}};

	for (unsigned i = 0; i < TIME_BUCKETS; i++) {
		for (unsigned k = 0; k < CLASSES; k++) {
			wait[i] += meter->wait[k].buckets[i];
			service[i] += meter->service[k].buckets[i];
		}
		bars.labels[i] = span_word(time_bucket_limit(i));
		bars.count = wait[i] || service[i] ? max(bars.count, i + 1) : bars.count;
	}
	fputs("<section><h2>Requests, by time taken" KEY("wait", "queue wait")
		      KEY("run", "service") "</h2>\n",
	      out);
	plot_bars(out, &bars);
	fputs("<table><tr><th></th><th>requests</th><th>mean wait</th><th>mean service</th>"
	      "<th>99% served in</th></tr>\n",
	      out);
	for (unsigned i = 0; i < CLASSES; i++)
		if (times_count(&meter->service[i]))
			fprintf(out,
				"<tr><td>%s</td><td>%s</td><td>%s</td><td>%s</td><td>%s</td></"
				"tr>\n",
				class_names[i], count_word(times_count(&meter->service[i])).text,
				span_word(times_mean(&meter->wait[i])).text,
				span_word(times_mean(&meter->service[i])).text,
				span_word(times_quantile(&meter->service[i], 0.99)).text);
	fputs("</table></section>\n", out);
}

static void start_table(FILE *out, const char *title, const char *extra)
{
	fprintf(out,
		"<section><h2>%s</h2><table><tr><th></th>%s<th>read</th><th>written</th><th></th>"
		"</tr>\n",
		title, extra);
}

/* `extra` is a further cell, or NULL. The bar is as long as its share of `most`. */
static void put_row(FILE *out, const char *name, const char *extra,
		    const uint64_t bytes[DIRECTIONS], uint64_t most)
{
	fputs("<tr><td>", out);
	put_text(out, name);
	if (extra)
		fprintf(out, "</td><td>%s", extra);
	for (unsigned i = 0; i < DIRECTIONS; i++)
		fprintf(out, "</td><td>%s", bytes[i] ? size_label(bytes[i]).text : "&ndash;");
	fputs("</td><td class=\"bar\"><div>", out);
	for (unsigned i = 0; i < DIRECTIONS; i++)
		fprintf(out, "<i class=\"%s\" style=\"width:%.1f%%\"></i>", direction_names[i],
			100 * share_of(bytes[i], most));
	fputs("</div></td></tr>\n", out);
}

static void put_files(FILE *out, const struct report *report)
{
	const struct ranking *files = &report->record->files;

	if (!files->count)
		return;
	fputs("<div class=\"row\">", out);
	start_table(out, "Busiest files", "<th>processes</th>");
	for (unsigned i = 0; i < min(files->count, (unsigned)REPORT_FILES); i++)
		put_row(out, report_path(report, &files->entries[i]).text,
			report_sharers(&files->entries[i]), files->entries[i].bytes,
			ranked_bytes(files->entries));
	fputs("</table></section></div>\n", out);
}

static void put_ways(FILE *out, const struct report *report)
{
	const struct pattern *patterns = report->findings.patterns;
	const uint64_t *lent = report->record->served.lent_bytes;
	uint64_t all = patterns[READING].bytes + patterns[WRITING].bytes;

	start_table(out, "Ways in", "");
	for (unsigned way = 0; way < WAYS; way++) {
		const uint64_t bytes[] = {patterns[READING].bytes_by_way[way],
					  patterns[WRITING].bytes_by_way[way]};

		if (sum_of(bytes, DIRECTIONS))
			put_row(out, way_names[way], NULL, bytes, all);
	}
	if (sum_of(lent, DIRECTIONS))
		put_row(out, "of these, by lent descriptors", NULL, lent, all);
	fputs("</table></section>\n", out);
}

static void put_metadata(FILE *out, const struct meter *meter)
{
	fputs("<section><h2>Metadata operations</h2><table>\n", out);
	for (unsigned kind = KIND_STAT; kind < KINDS; kind++)
		if (meter->requests[kind])
			fprintf(out,
				"<tr><td>%s</td><td>%s</td><td class=\"bar\"><div><i "
				"class=\"meta\" "
				"style=\"width:%.1f%%\"></i></div></td></tr>\n",
				kind_names[kind], count_word(meter->requests[kind]).text,
				100 * share_of(meter->requests[kind], meter_metadata_ops(meter)));
	fputs("</table></section>\n", out);
}

static void put_places(FILE *out, const char *title, const struct ranking *ranking)
{
	start_table(out, title, "");
	for (unsigned i = 0; i < min(ranking->count, (unsigned)PLACES_SHOWN); i++)
		put_row(out, node_word(ranking->entries[i].name), NULL, ranking->entries[i].bytes,
			ranked_bytes(ranking->entries));
	fputs("</table></section>\n", out);
}

void report_as_html(const struct report *report, FILE *out)
{
	const struct job_record *record = report->record;

	put_header(out, report);
	put_tiles(out, report);
	put_advice(out, &report->findings);
	fputs("<div class=\"row\"><section><h2>Traffic at the servers" READ_AND_WRITE KEY(
		      "meta", "metadata") "</h2>\n",
	      out);
	plot_timeline(out, &record->timeline);
	fputs("</section></div>\n<div class=\"row\">\n", out);
	put_sizes(out, report->findings.patterns);
	put_latency(out, &record->served);
	fputs("</div>\n", out);
	put_files(out, report);
	fputs("<div class=\"row\">\n", out);
	put_ways(out, report);
	put_metadata(out, &record->served);
	put_places(out, "Busiest nodes", &record->nodes);
	put_places(out, "Busiest servers", &record->servers);
	fputs("</div>\n<footer>Spillway " SPILLWAY_VERSION
	      ". Traffic at the servers includes what was read ahead. Behind the page cache, the "
	      "kernel's reads stand for the program's.</footer>\n</body>\n</html>\n",
	      out);
}

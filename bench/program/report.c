#include "bench/program/report.h"

static void print_settings(json_t *settings)
{
	const char *name;
	json_t *value;

	json_object_foreach(settings, name, value) {
		if (json_is_string(value))
			printf("%-18s%s\n", name, json_string_value(value));
		else if (json_is_integer(value))
			printf("%-18s%" JSON_INTEGER_FORMAT "\n", name, json_integer_value(value));
		else if (json_is_true(value))
			printf("%-18syes\n", name);
	}
	putchar('\n');
}

void report_begin(struct report *report, const struct team *team, bool as_json, json_t *settings)
{
	*report = (struct report){.silent = !team_leads(team), .as_json = as_json};
	if (!report->silent && !as_json)
		print_settings(settings);
	report->document = json_pack("{s:o, s:[]}", "settings", settings, "results");
}

void report_add(struct report *report, const struct measurement *measurement)
{
	double rate = (double)measurement->operations / measurement->seconds;
	double bandwidth = (double)measurement->bytes / MIB / measurement->seconds;

	json_array_append_new(
		json_object_get(report->document, "results"),
		json_pack("{s:s, s:I, s:I, s:f, s:f, s:f}", "phase", measurement->phase,
			  "operations", (json_int_t)measurement->operations, "bytes",
			  (json_int_t)measurement->bytes, "seconds", measurement->seconds,
			  "operations_per_second", rate, "mib_per_second", bandwidth));
	if (report->silent || report->as_json)
		return;
	printf("%-8s", measurement->phase);
	if (measurement->bytes)
		printf("%10.1f MiB/s", bandwidth);
	printf("%12.0f ops/s%11.4f s\n", rate, measurement->seconds);
	fflush(stdout);
}

void report_end(struct report *report, bool succeeded)
{
	if (succeeded && report->as_json && !report->silent) {
		json_dumpf(report->document, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
		putchar('\n');
	}
	json_decref(report->document);
}

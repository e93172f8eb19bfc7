/* spillway report. */
#include "spillway/watch/report.h"

#include <errno.h>
#include <locale.h>

#include "core/setup/files.h"
#include "core/setup/output.h"
#include "core/setup/size.h"
#include "core/setup/text.h"
#include "spillway/arguments.h"
#include "spillway/commands.h"
#include "spillway/history.h"

#define COMMAND "spillway report"

enum {
	OPTION_JOB = FIRST_LONG_OPTION,
	OPTION_USER,
	OPTION_JSON,
	OPTION_HTML,
};

struct options {
	const char *job;
	const char *html;
	int64_t uid;
	bool json;
};

static int take(void *context, int option, const char *value)
{
	struct options *options = context;

	if (option == OPTION_USER)
		return arguments_take_user(COMMAND, value, &options->uid);
	if (option == OPTION_JOB)
		options->job = value;
	else if (option == OPTION_HTML)
		options->html = value;
	else
		options->json = true;
	return 0;
}

static const struct syntax syntax = {
	.command = COMMAND,
	.help = "Usage: spillway report [-c FILE] [--job JOB] [--user USER] [--json | --html "
		"FILE]\n"
		"Tells what a job read and wrote, how it did so, and what would make that faster.\n"
		"Without --job, it lists the latest jobs. Users see only their own.\n"
		"\n"
		"  -c, --config FILE  the config; else $SPILLWAY_CONF, else /etc/spillway.conf\n"
		"      --job JOB      its $SPILLWAY_JOB or $SLURM_JOB_ID; '' for I/O outside any "
		"job\n"
		"      --user USER    only this user's; for administrators\n"
		"      --json         print a JSON object\n"
		"      --html FILE    write one page, with plots, that needs no other file; - for "
		"stdout\n",
	.options = (const struct option[]){{"job", required_argument, NULL, OPTION_JOB},
					   {"user", required_argument, NULL, OPTION_USER},
					   {"json", no_argument, NULL, OPTION_JSON},
					   {"html", required_argument, NULL, OPTION_HTML},
					   COMMON_OPTIONS},
	.take = take,
};

struct path report_path(const struct report *report, const struct ranked *file)
{
	const char *name = file->name ?: "";
	const char *rest = strchrnul(name, '/');
	const char *mount = strncmp(name, "lwfs/", strlen("lwfs/")) == 0
				    ? lwfs_service(report->config)->mount
				    : hadafs_service(report->config)->mount;

	return mount ? path_format("%s%s", mount, rest)
		     : path_format("%.*s:%s", (int)(rest - name), name, rest);
}

struct path report_names(const json_t *names)
{
	struct path list = {""};

	for (size_t i = 0; i < json_array_size(names); i++)
		list = path_format("%s%s%s", list.text, i ? ", " : "",
				   json_string_value(json_array_get(names, i)));
	return list;
}

const char *report_sharers(const struct ranked *file)
{
	if (file->by[READING] == SEVERAL_PROCESSES_KEY ||
	    file->by[WRITING] == SEVERAL_PROCESSES_KEY)
		return "several";
	return file->by[READING] && file->by[WRITING] && file->by[READING] != file->by[WRITING]
		       ? "two"
		       : "one";
}

struct word report_habit(const struct report *report, enum direction direction)
{
	const struct pattern *pattern = &report->findings.patterns[direction];
	struct word word = {"none"};

	if (pattern->layout != LAYOUT_NONE)
		snprintf(word.text, sizeof(word.text), "%s, %s%s",
			 layout_name(pattern->layout, direction), order_name(pattern),
			 pattern_is_small(pattern) ? ", small" : "");
	else if (record_bytes(report->record, direction))
		snprintf(word.text, sizeof(word.text), "not yet known");
	return word;
}

static int write_page(const struct report *report, const char *path)
{
	bool is_stdout = strcmp(path, "-") == 0;
	FILE *out = is_stdout ? stdout : fopen(path, "we");

	if (out)
		report_as_html(report, out);
	if (is_stdout)
		return command_finish(EXIT_SUCCESS);
	if (out && !(ferror(out) | fclose(out)))
		return EXIT_SUCCESS;
	log_error("cannot write %s: %s; give --html another file", path, strerror(errno));
	return EXIT_FAILURE;
}

static json_t *missing_servers(const struct panel *panel)
{
	json_t *names = json_array();

	for (size_t i = 0; i < panel->count; i++)
		if (panel->respondents[i].error)
			json_array_append_new(names, json_string(panel->respondents[i].name));
	return names;
}

static uint64_t weight_of(const struct job_record *record)
{
	return sum_of(record->served.bytes, DIRECTIONS) + meter_metadata_ops(&record->served);
}

/* A job may have had several users, as when root runs its prolog. It goes by the busiest. */
static int show_job(const struct options *options, const struct panel *panel,
		    struct history *history)
{
	struct job_record *record = history->records[0];
	json_auto_t *users = json_array();
	json_auto_t *missing = missing_servers(panel);
	struct report report = {.config = panel->config, .users = users, .missing = missing};

	for (size_t i = 0; i < history->count; i++)
		if (weight_of(history->records[i]) > weight_of(record))
			record = history->records[i];
	json_array_append_new(users, json_text(user_word(record->uid).text));
	for (size_t i = 0; i < history->count; i++) {
		if (history->records[i] == record)
			continue;
		json_array_append_new(users, json_text(user_word(history->records[i]->uid).text));
		record_merge(record, history->records[i]);
	}
	ranking_sort(&record->files);
	ranking_sort(&record->nodes);
	ranking_sort(&record->servers);
	report.record = record;
	findings_make(record, &report.findings);
	if (options->html)
		return write_page(&report, options->html);
	if (options->json)
		return print_json(report_as_json(&report));
	report_as_text(&report);
	return command_finish(EXIT_SUCCESS);
}

static int list_as_json(const struct history *history)
{
	json_t *jobs = json_array();

	for (size_t i = 0; i < history->count; i++) {
		json_t *job = history_summary(history->records[i]);

		json_object_set_new(job, "user",
				    json_text(user_word(history->records[i]->uid).text));
		json_array_append_new(jobs, job);
	}
	return print_json(json_pack("{s:o, s:b}", "jobs", jobs, "has_older", history->is_cut));
}

static int list_as_table(const struct history *history)
{
	int width = (int)strlen("JOB");

	for (size_t i = 0; i < history->count; i++)
		width = max(width, columns_of(job_word(history->records[i]->job), 40));
	print_line("%-*s  %-12s  %-19s  %10s  %10s  %10s  PROGRAM", width, "JOB", "USER",
		   "LAST I/O", "READ", "WRITTEN", "METADATA");
	for (size_t i = 0; i < history->count; i++) {
		const struct job_record *record = history->records[i];

		print_line("%s  %s  %-19s  %10s  %10s  %10s  %s",
			   fit(job_word(record->job), width).text,
			   fit(user_word(record->uid).text, 12).text,
			   date_word(timeline_end(&record->timeline)).text,
			   size_label(record_bytes(record, READING)).text,
			   size_label(record_bytes(record, WRITING)).text,
			   count_word(meter_metadata_ops(&record->served)).text,
			   record_program(record));
	}
	if (history->is_cut)
		print_line("Older jobs are not listed; --job still finds them.");
	return command_finish(EXIT_SUCCESS);
}

static int show(struct panel *panel, void *context)
{
	const struct options *options = context;
	struct history history;
	int status = EXIT_FAILURE;

	history_fetch(panel, options->uid, options->job, &history);
	if (watch_was_refused(panel)) {
		history_free(&history);
		return EXIT_FAILURE;
	}

	json_auto_t *missing = missing_servers(panel);

	if (json_array_size(missing) == panel->count)
		status = EXIT_FAILURE;
	else if (!options->job)
		status = options->json ? list_as_json(&history) : list_as_table(&history);
	else if (history.count)
		status = show_job(options, panel, &history);
	else if (json_array_size(missing))
		log_error("job \"%s\" has no record on the servers that answer; it may be on %s",
			  text_brief(options->job).text, report_names(missing).text);
	else
		log_error("job \"%s\" has no record that you may see; 'spillway report' lists the "
			  "jobs "
			  "that do",
			  text_brief(options->job).text);
	history_free(&history);
	return panel_complain(panel) ?: status;
}

int command_report(int argc, char **argv, const char *config_path)
{
	struct arguments arguments = {.config = config_path};
	struct options options = {.uid = EVERY_USER};

	if (!arguments_parse(&syntax, argc, argv, &options, &arguments))
		return arguments.status;
	if (options.html && (options.json || !options.job))
		return command_bad_usage(COMMAND, options.json ? "give --json or --html, not both"
							       : "--html needs --job");
	setlocale(LC_CTYPE, "");
	return with_panel(arguments.config, show, &options);
}

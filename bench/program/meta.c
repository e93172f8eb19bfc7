/*
 * spillway-bench meta: creates, stats and removes empty files, as mdtest -F does.
 *
 * The files lie in DIR/spillway-bench, or with -u in DIR/spillway-bench.RANK. The names are fixed,
 * so that each phase can be a run of its own, even on another node.
 */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "bench/program/api.h"
#include "bench/program/report.h"
#include "bench/program/subcommand.h"

/* Room for what is added to DIR. */
#define LONGEST_SUFFIX 80

static const char help[] = "Usage: [mpirun -np N] spillway-bench meta [OPTION]...\n"
			   "Create, stat and remove empty files, as mdtest -F does.\n"
			   "\n"
			   "  -a API     POSIX (default) or HADAFS\n"
			   "  -d DIR     an existing directory to work under (.)\n"
			   "  -n N       files for each process (1000)\n"
			   "  -u         a directory for each process, not one shared directory\n"
			   "  -C         create\n"
			   "  -T         stat\n"
			   "  -r         remove; the default is -C -T -r\n"
			   "  -i N       repeat N times (1)\n"
			   "  --json     print the results as JSON\n";

struct settings {
	const struct api *api;
	const char *parent;
	uint64_t files;
	uint64_t iterations;
	bool directory_per_process;
	bool create, stat, remove;
	bool as_json;
};

struct run {
	const struct team *team;
	const struct settings *settings;
	struct report report;
	char directory[PATH_MAX - LONGEST_SUFFIX / 2];
};

static int take_option(void *context, int option, const char *value, struct problem *problem)
{
	struct settings *settings = context;

	switch (option) {
	case 'a':
		return api_find(value, &settings->api, problem);
	case 'n':
		return option_number(option, value, &settings->files, problem);
	case 'i':
		return option_number(option, value, &settings->iterations, problem);
	case 'd':
		settings->parent = value;
		return 0;
	default:
		settings->directory_per_process |= option == 'u';
		settings->create |= option == 'C';
		settings->stat |= option == 'T';
		settings->remove |= option == 'r';
		settings->as_json |= option == OPTION_JSON;
		return 0;
	}
}

static int check_settings(const struct settings *settings, struct problem *problem)
{
	if (!settings->api->names)
		return problem_set(problem, -EINVAL, "-a %s: has no metadata calls",
				   settings->api->name);
	if (!*settings->parent || strlen(settings->parent) >= PATH_MAX - LONGEST_SUFFIX)
		return problem_set(problem, -EINVAL, "-d: the path is empty or too long");
	return 0;
}

static json_t *describe(const struct settings *settings, int ranks)
{
	/* clang-format off */
	return json_pack("{s:s, s:i, s:I, s:b}",
			 "api", settings->api->name,
			 "processes", ranks,
			 "files_per_process", (json_int_t)settings->files,
			 "unique_directory", settings->directory_per_process);
	/* clang-format on */
}

static void name_directory(struct run *run)
{
	if (run->settings->directory_per_process)
		snprintf(run->directory, sizeof(run->directory), "%s/spillway-bench.%d",
			 run->settings->parent, run->team->rank);
	else
		snprintf(run->directory, sizeof(run->directory), "%s/spillway-bench",
			 run->settings->parent);
}

/* Makes or removes the directories, outside the clock. */
static int on_directories(struct run *run, const char *verb, int (*operation)(const char *path),
			  struct problem *problem)
{
	bool owns_one = run->settings->directory_per_process || team_leads(run->team);
	int error = owns_one ? operation(run->directory) : 0;

	if (error == -EEXIST)
		problem_set(problem, error, "%s: already exists; remove it, or give another -d",
			    run->directory);
	else if (error)
		api_failed(run->directory, verb, error, problem);
	return team_agree(run->team, error, problem);
}

static int on_files(struct run *run, const char *verb, int (*operation)(const char *path),
		    struct problem *problem)
{
	struct measurement measurement = {
		.phase = verb,
		.operations = run->settings->files * run->team->size,
	};
	char path[PATH_MAX];
	int error = 0;
	uint64_t started = team_start_clock();

	for (uint64_t i = 0; !error && i < run->settings->files; i++) {
		snprintf(path, sizeof(path), "%s/file.%d.%" PRIu64, run->directory, run->team->rank,
			 i);
		error = operation(path);
	}
	measurement.seconds = team_stop_clock(run->team, started);
	if (error)
		api_failed(path, verb, error, problem);
	error = team_agree(run->team, error, problem);
	if (!error)
		report_add(&run->report, &measurement);
	return error;
}

static int iterate(struct run *run, struct problem *problem)
{
	const struct name_ops *names = run->settings->api->names;
	int error = 0;

	if (run->settings->create)
		error = on_directories(run, "create", names->make_directory, problem)
				?: on_files(run, "create", names->create, problem);
	if (!error && run->settings->stat)
		error = on_files(run, "stat", names->stat, problem);
	if (!error && run->settings->remove)
		error = on_files(run, "remove", names->remove, problem)
				?: on_directories(run, "remove", names->remove_directory, problem);
	return error;
}

static int run_meta(const struct team *team, int argc, char **argv, struct problem *problem)
{
	struct settings settings = {
		.api = &posix_api, .parent = ".", .files = 1000, .iterations = 1};
	struct run run = {.team = team, .settings = &settings};
	int error = 0;

	if (options_read(argc, argv, "a:d:n:i:uCTr", NULL, take_option, &settings, problem) ||
	    check_settings(&settings, problem))
		return EXIT_USAGE;
	if (!settings.create && !settings.stat && !settings.remove)
		settings.create = settings.stat = settings.remove = true;
	if (api_start(team, settings.api, problem))
		return EXIT_FAILURE;

	name_directory(&run);
	report_begin(&run.report, team, settings.as_json, describe(&settings, team->size));
	for (uint64_t i = 0; !error && i < settings.iterations; i++)
		error = iterate(&run, problem);
	report_end(&run.report, !error);
	return error ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct subcommand meta_command = {
	.name = "meta",
	.summary = "create, stat and remove empty files, as mdtest does",
	.help = help,
	.run = run_meta,
};
